/// Lets a node read what a Pad or Transpose before it would have copied: a convolution or pool does
/// its own padding, a first convolution reads an image's planes, and a matrix product reads its
/// right matrix transposed.

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/pool/pool.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"
#include "ops/conv/window.h"
#include "ops/movement/transpose.h"
#include "passes/movement/fold_pads.h"

namespace linnet::cpu {
namespace {

using passes::WindowUse;

void fusePoolInput(const Graph& graph, const UseIndex& uses, Node& pool) {
  const std::string_view reduction = pool.attributes.text("reduction", "");
  WindowUse use = WindowUse::kSum;
  if (reduction != "sum") {
    use = reduction == "max" ? WindowUse::kMax : WindowUse::kAverage;
  }
  passes::foldPad(graph, uses, pool, use, /*channelsLast=*/true);
}

/// From planes, a patch is read one row of taps at a time, and not one pixel's channels at a time.
/// That pays only while the channels are few and the rows are not too short.
bool readsPlanesWell(const Node& conv, const Dims& weights) {
  constexpr int64_t kMostPlanes = 4;
  constexpr int64_t kLeastKernelWidth = 3;
  return weights[1] <= kMostPlanes && weights.back() >= kLeastKernelWidth &&
         conv.attributes.integer("group", 1) == 1 && allEqual(conv, "dilations", 1);
}

void fuseConvInput(const Graph& graph, const UseIndex& uses, Node& conv) {
  passes::foldPad(graph, uses, conv, WindowUse::kWeightedSum, /*channelsLast=*/true);
  const Constant* weights = constantConvWeights(graph, &conv);
  const Node* transpose = uses.producer(conv.inputs[0], "Transpose");
  if (weights != nullptr && permutesAs(transpose, toChannelsLast(weights->dims().size())) &&
      readsPlanesWell(conv, weights->dims())) {
    conv.inputs[0] = transpose->inputs[0];
    conv.attributes.set("planar_input", int64_t{1});
    passes::foldPad(graph, uses, conv, WindowUse::kWeightedSum, /*channelsLast=*/false);
  }
}

void fuseRightTranspose(const Graph& graph, const UseIndex& uses, Node& product) {
  const int rank = graph.rank(product.inputs[kProductWeights]).value_or(0);
  const Node* transpose = uses.producer(product.inputs[kProductWeights], "Transpose");
  if (swapsLastAxes(transpose, rank)) {
    product.inputs[kProductWeights] = transpose->inputs[0];
    product.attributes.set("transposed", int64_t{product.attributes.flag("transposed") ? 0 : 1});
  }
}

void fuseInputs(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (node.op == kChannelsLastConv) {
      fuseConvInput(graph, uses, node);
    } else if (node.op == kChannelsLastPool) {
      fusePoolInput(graph, uses, node);
    } else if (node.op == kFusedMatMul) {
      fuseRightTranspose(graph, uses, node);
    }
  }
}

}  // namespace

void addInputFusion(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fuseInputs);
}

}  // namespace linnet::cpu
