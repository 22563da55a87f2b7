#include "backend/cpu/cpu_passes.h"

#include "backend/cpu/creator_registry.h"
#include "passes/arithmetic_patterns.h"
#include "passes/attention_patterns.h"
#include "passes/fusion/fusion_passes.h"
#include "passes/layout/layout_passes.h"
#include "passes/movement_patterns.h"
#include "passes/quantized/quantized_passes.h"

namespace linnet::cpu {

void recognizeQuantization(Graph& graph, const OperatorRegistry& registry, Tidy tidy) {
  if (!passes::isQuantized(graph)) {
    return;
  }
  for (const auto pass :
       {passes::expandToQdq, passes::useUnsignedBytes, passes::fuseQdq, passes::useByteLookups,
        passes::fuseIntegerProducts, passes::keepWeightsCompressed}) {
    pass(graph, registry);
    tidy(graph);
  }
}

void recognizePatterns(Graph& graph, const OperatorRegistry& registry, Tidy tidy) {
  for (const auto pass : {passes::simplifyMovement, passes::recognizeArithmeticPatterns,
                          passes::recognizeAttention, passes::hoistPicks}) {
    pass(graph, registry);
    tidy(graph);
  }
}

void fuseAndArrange(Graph& graph, const OperatorRegistry& registry, int64_t lanes, Tidy tidy) {
  for (const auto pass : {passes::sinkTransposes, passes::simplifyMovement}) {
    pass(graph, registry);
    tidy(graph);
  }
  if (passes::isQuantized(graph)) {
    passes::fuseQuantizedNeighbours(graph, registry);
    tidy(graph);
  }
  passes::fuseProductInputs(graph);
  tidy(graph);
  passes::fuseEpilogues(graph, registry);
  tidy(graph);
  passes::fuseConvChains(graph, lanes);
  tidy(graph);
  for (const auto pass :
       {passes::fuseChannelGates, passes::fuseChannelShuffles, passes::mergeSiblingProducts}) {
    pass(graph);
    tidy(graph);
  }
  passes::fuseResidualNorms(graph, registry);
  tidy(graph);
  passes::storePiecesInPlace(graph, [](const Node& node) {
    const Creator* creator = builtinCreators().find(node.op);
    return creator != nullptr && creator->stridedRows;
  });
}

}  // namespace linnet::cpu
