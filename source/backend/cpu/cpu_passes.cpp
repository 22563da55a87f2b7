#include "backend/cpu/cpu_passes.h"

#include "backend/cpu/creator_registry.h"
#include "passes/arithmetic_patterns.h"
#include "passes/attention_patterns.h"
#include "passes/fusion/fusion_passes.h"
#include "passes/layout/layout_passes.h"
#include "passes/movement/simplify_movement.h"
#include "passes/quantized/quantized_passes.h"

namespace linnet::cpu {

void recognizeQuantization(Graph& graph, const OperatorRegistry& registry, CleanUp cleanUp) {
  if (!passes::isQuantized(graph)) {
    return;
  }
  for (const auto pass :
       {passes::expandToQdq, passes::useUnsignedBytes, passes::fuseQdq, passes::useByteLookups,
        passes::fuseIntegerProducts, passes::keepWeightsCompressed}) {
    pass(graph, registry);
    cleanUp(graph);
  }
}

void recognizePatterns(Graph& graph, const OperatorRegistry& registry, CleanUp cleanUp) {
  for (const auto pass : {passes::simplifyMovement, passes::recognizeArithmeticPatterns,
                          passes::recognizeAttention, passes::hoistSlices}) {
    pass(graph, registry);
    cleanUp(graph);
  }
}

void fuseAndArrange(Graph& graph, const OperatorRegistry& registry, int64_t lanes,
                    CleanUp cleanUp) {
  for (const auto pass : {passes::sinkTransposes, passes::simplifyMovement}) {
    pass(graph, registry);
    cleanUp(graph);
  }
  if (passes::isQuantized(graph)) {
    passes::fuseQuantizedNeighbours(graph, registry);
    cleanUp(graph);
  }
  passes::fuseProductInputs(graph);
  cleanUp(graph);
  passes::fuseEpilogues(graph, registry);
  cleanUp(graph);
  passes::fuseConvChains(graph, lanes);
  cleanUp(graph);
  for (const auto pass :
       {passes::fuseChannelGates, passes::fuseChannelShuffles, passes::mergeSiblingProducts}) {
    pass(graph);
    cleanUp(graph);
  }
  passes::fuseResidualNorms(graph, registry);
  cleanUp(graph);
  passes::storePiecesInPlace(graph, [](const Node& node) {
    const Creator* creator = builtinCreators().find(node.op);
    return creator != nullptr && creator->stridedRows;
  });
}

}  // namespace linnet::cpu
