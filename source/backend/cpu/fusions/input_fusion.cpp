/// Lets a node read what a Pad, Transpose or Mul before it would have copied: a convolution or pool
/// does its own padding, a first convolution reads an image's planes, and a matrix product reads
/// its matrices transposed, and scales the right one as it packs it.

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/pool/pool.h"
#include "backend/cpu/product/product_node.h"
#include "graph/use_index.h"
#include "ops/conv/window.h"
#include "ops/movement/transpose.h"
#include "passes/movement/fold_pads.h"
#include "passes/operands.h"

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

/// The sizes of the input of a float32 product that packs its weights in each run, for the usual
/// tiles. Empty for one that is thin or has constant weights.
Dims inputOfPackingProduct(const Graph& graph, const Node& product) {
  constexpr int64_t kLeastDepth = 5;
  constexpr int64_t kLeastRows = 64;
  constexpr int64_t kLeastColumns = 16;
  const auto dimsOf = [&](ValueId value) {
    const std::optional<SymbolicShape>& shape = graph.values[value].shape;
    return shape ? toConcrete(*shape).value_or(Dims()) : Dims();
  };
  const Value& weights = graph.values[product.inputs[kProductWeights]];
  const Dims input = dimsOf(product.inputs[kProductInput]);
  const Dims output = dimsOf(product.outputs[0]);
  const bool packs = weights.type == kFloat32 && !weights.constant && input.size() >= 2 &&
                     graph.rank(product.inputs[kProductWeights]) >= 2 &&
                     output.size() == input.size() && input.back() >= kLeastDepth &&
                     input[input.size() - 2] >= kLeastRows && output.back() >= kLeastColumns;
  return packs ? input : Dims();
}

void fuseWeightScale(Graph& graph, const UseIndex& uses, Node& product) {
  const Node* scaling = uses.privateProducer(product.inputs[kProductWeights], "Mul");
  for (int side = 0; scaling != nullptr && product.input(kProductScale) == kNoValue && side < 2;
       ++side) {
    if (const std::optional<double> scale = passes::scalarOperand(graph, *scaling, side)) {
      const int64_t columns = toConcrete(*graph.values[product.outputs[0]].shape)->back();
      product.inputs.resize(std::max<size_t>(product.inputs.size(), kProductScale + 1), kNoValue);
      product.inputs[kProductWeights] = scaling->inputs[1 - side];
      product.inputs[kProductScale] = graph.addConstant(
          Constant::of({columns}, std::vector(columns, static_cast<float>(*scale))));
      return;
    }
  }
}

/// In a transposed left matrix, each step of a tile reads another cache line, and those lines must
/// stay near for the next tile.
void fuseLeftTranspose(const UseIndex& uses, const Dims& input, Node& product) {
  constexpr int64_t kMostDepth = 512;  // Tuned on Zen 5.
  const Node* transpose = uses.producer(product.inputs[kProductInput], "Transpose");
  if (input.size() == 2 && input[1] <= kMostDepth && swapsLastAxes(transpose, 2)) {
    product.inputs[kProductInput] = transpose->inputs[0];
    product.attributes.set("transposed_input", int64_t{1});
  }
}

void fusePackingProducts(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    const Dims input = node.op == kFusedMatMul ? inputOfPackingProduct(graph, node) : Dims();
    if (!input.empty()) {
      fuseWeightScale(graph, uses, node);
      fuseLeftTranspose(uses, input, node);
    }
  }
}

}  // namespace

void addInputFusion(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fuseInputs);
}

/// It follows every pass that takes a product's input to be rows by depth.
void addPackingProducts(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fusePackingProducts);
}

}  // namespace linnet::cpu
