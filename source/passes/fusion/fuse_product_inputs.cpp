#include <algorithm>

#include "graph/use_index.h"
#include "ops/conv/linear_operators.h"
#include "ops/conv/window.h"
#include "passes/fusion/fusion_passes.h"
#include "passes/fusion/product_facts.h"
#include "passes/fusion/transpose_facts.h"

namespace linnet::passes {
namespace {

/// Merges a Pad with zeros on the spatial axes, which begin at `firstSpatial` of its input.
void absorbPad(const Graph& graph, const UseIndex& uses, Node& conv, int rank, int firstSpatial) {
  const Node* pad = uses.producer(conv.inputs[0], "Pad");
  if (pad == nullptr || pad->attributes.text("mode", "constant") != "constant") {
    return;
  }
  const Constant* amounts = graph.constant(pad->input(1));
  const Constant* filler = graph.constant(pad->input(2));
  const Constant* axes = graph.constant(pad->input(3));
  const Window window(conv.attributes, rank - 2);
  if (amounts == nullptr || (pad->input(3) != kNoValue && axes == nullptr) ||
      (pad->input(2) != kNoValue &&
       (filler == nullptr || filler->count() != 1 || filler->real(0) != 0)) ||
      window.padding > Window::Padding::kValid) {
    return;
  }
  Integers pads(window.padsBefore.begin(), window.padsBefore.end());
  pads.insert(pads.end(), window.padsAfter.begin(), window.padsAfter.end());
  const int64_t count = amounts->count() / 2;
  for (int64_t index = 0; index < 2 * count; ++index) {
    const int64_t listed = axes != nullptr ? axes->integer(index % count) : index % count;
    const int axis = normalizeAxis(listed, rank) - firstSpatial;
    const int64_t amount = amounts->integer(index);
    if (amount == 0) {
      continue;
    }
    if (amount < 0 || amount > INT16_MAX || axis < 0 || axis >= rank - 2) {
      return;
    }
    pads[index / count * (rank - 2) + axis] += amount;
  }
  conv.attributes.erase("auto_pad");
  conv.attributes.set("pads", pads);
  conv.inputs[0] = pad->inputs[0];
}

void fuseConvInput(const Graph& graph, const UseIndex& uses, Node& conv, const Dims& weights) {
  // Past a few channels, or without neighbours along a row, planes make the runs too short.
  constexpr int64_t kMostPlanes = 4;
  const int rank = weights.size();
  absorbPad(graph, uses, conv, rank, 1);
  const Node* transpose = uses.producer(conv.inputs[0], "Transpose");
  if (permutesAs(transpose, toChannelsLast(rank)) && weights[1] <= kMostPlanes &&
      weights.back() >= 3 && conv.attributes.integer("group", 1) == 1 &&
      allEqual(conv, "dilations", 1)) {
    conv.inputs[0] = transpose->inputs[0];
    conv.attributes.set("planar_input", int64_t{1});
    absorbPad(graph, uses, conv, rank, 2);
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

}  // namespace

void fuseProductInputs(Graph& graph) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (const Constant* weights = constantConvWeights(graph, &node)) {
      fuseConvInput(graph, uses, node, weights->dims());
    } else if (node.op == kFusedMatMul) {
      fuseRightTranspose(graph, uses, node);
    }
  }
}

}  // namespace linnet::passes
