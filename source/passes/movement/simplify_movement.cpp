#include "passes/movement/simplify_movement.h"

#include <algorithm>
#include <optional>

#include "graph/use_index.h"
#include "ops/movement/random.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "passes/cleanup.h"
#include "passes/movement/fold_pads.h"
#include "passes/movement/slices.h"

namespace linnet::passes {
namespace {

/// Whether a node only reshapes, to a shape whose every size is accounted for.
bool isSureReshape(const Graph& graph, const Node& node) {
  if (!isReshape(node.op)) {
    return false;
  }
  const ValueId list = node.input(1);
  const std::optional<SymbolicShape>& from = graph.values[node.inputs[0]].shape;
  const std::optional<SymbolicShape>& to = graph.values[node.outputs[0]].shape;
  return (list == kNoValue || graph.values[list].constant || graph.values[list].elements) && from &&
         to && elementCount(*from) == elementCount(*to);
}

/// Makes each chain of Reshape, Flatten, Squeeze and Unsqueeze one Reshape. A target shape that is
/// computed from other shapes becomes a constant where 0 and -1 can stand for its unknown sizes.
void mergeReshapes(Graph& graph) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (!isSureReshape(graph, node)) {
      continue;
    }
    const SymbolicShape to = *graph.values[node.outputs[0]].shape;
    const auto readFrom = [&](ValueId source) {
      const auto target = constantReshapeTarget(*graph.values[source].shape, to);
      if (target) {
        node.op = "Reshape";
        node.attributes = cancellingCopies();
        node.inputs = {source, graph.addConstant(Constant::ofIntegers(*target))};
      }
      return target.has_value();
    };
    // The producer was visited before, so it already reads the start of the chain.
    const Node* producer = uses.producer(node.inputs[0]);
    const bool merged =
        producer != nullptr && isSureReshape(graph, *producer) && readFrom(producer->inputs[0]);
    if (!merged && node.op == "Reshape" && graph.constant(node.inputs[1]) == nullptr) {
      readFrom(node.inputs[0]);
    }
  }
}

/// Whether a node whose output has the shape of its input also keeps the order of its elements.
bool keepsOrder(const Graph& graph, const Node& node, int rank) {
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

bool isNoOp(const Graph& graph, const UseIndex& uses, const Node& node) {
  if (node.op == "Dropout") {
    const ValueId mask = node.output(1);
    return isInferenceDropout(node, graph) &&
           (mask == kNoValue || (uses.readers(mask).empty() && !uses.isGraphOutput(mask)));
  }
  if (node.input(0) == kNoValue || node.output(0) == kNoValue || node.outputs.size() > 1) {
    return false;
  }
  const std::optional<SymbolicShape>& shape = graph.values[node.inputs[0]].shape;
  return shape && shape == graph.values[node.outputs[0]].shape &&
         keepsOrder(graph, node, shape->size());
}

/// Turns the nodes that provably pass their input on unchanged into Identities.
void replaceNoOps(Graph& graph) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (isNoOp(graph, uses, node)) {
      node.op = "Identity";
      node.attributes = {};
      node.inputs.resize(1);
      node.outputs.resize(1);
    }
  }
}

}  // namespace

void simplifyMovement(Graph& graph, const OperatorRegistry& /*registry*/) {
  mergeReshapes(graph);
  replaceNoOps(graph);
  removeIdentities(graph);
  turnGathersIntoSlices(graph);
  mergeSlices(graph);
  foldPads(graph);
  removeDeadNodes(graph);
  joinSlicesIntoSplits(graph);
}

}  // namespace linnet::passes
