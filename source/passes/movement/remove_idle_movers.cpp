#include <algorithm>

#include "graph/use_index.h"
#include "ops/movement/random.h"
#include "ops/movement/transpose.h"
#include "passes/movement/constant_lists.h"
#include "passes/movement/movement_rewrites.h"

namespace linnet::passes {
namespace {

/// For a node whose output has the shape of its input.
bool movesNothing(const Graph& graph, const Node& node, int rank) {
  const std::string_view op = node.op;
  if (op == "Slice") {
    const auto slices = constantSlices(graph, node);
    return slices && std::all_of(slices->begin(), slices->end(),
                                 [](const AxisSlice& slice) { return slice.step > 0; });
  }
  if (op == "Pad") {
    const std::optional<PadAmounts> amounts = constantPadAmounts(graph, node);
    return amounts && amounts->before == Dims(rank, 0);
  }
  if (op == "Transpose") {
    const Dims permutation = permutationOf(node.attributes, rank);
    return std::is_sorted(permutation.begin(), permutation.end());
  }
  if (op == "Reshape" || op == "Expand") {
    // Any other target may still turn out not to fit.
    const Value& target = graph.values[node.inputs[1]];
    return target.constant || target.elements;
  }
  return op == "Concat" || op == "Split" || op == "Flatten" || op == "Squeeze" || op == "Tile" ||
         op == "CenterCropPad";
}

bool isIdleMover(const Graph& graph, const UseIndex& uses, const Node& node) {
  if (node.op == "Dropout") {
    const ValueId mask = node.output(1);
    return isIdleDropout(node, graph) &&
           (mask == kNoValue || (uses.readers(mask).empty() && !uses.isGraphOutput(mask)));
  }
  if (node.input(0) == kNoValue || node.output(0) == kNoValue || node.outputs.size() > 1) {
    return false;
  }
  const std::optional<SymbolicShape>& shape = graph.values[node.inputs[0]].shape;
  return shape && shape == graph.values[node.outputs[0]].shape &&
         movesNothing(graph, node, shape->size());
}

}  // namespace

void removeIdleMovers(Graph& graph) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (isIdleMover(graph, uses, node)) {
      node.op = "Identity";
      node.attributes = {};
      node.inputs.resize(1);
      node.outputs.resize(1);
    }
  }
}

}  // namespace linnet::passes
