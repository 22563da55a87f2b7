#include "passes/movement/constant_lists.h"

#include "ops/movement/integer_lists.h"

namespace linnet::passes {
namespace {

/// The shape rule has checked the lengths of the lists only if it knew every input's rank.
bool hasKnownRanks(const Graph& graph, const Node& node) {
  return graph.rank(node.inputs[0]) && graph.rank(node.outputs[0]);
}

std::optional<Integers> constantListOr(const Graph& graph, ValueId id, Integers fallback) {
  return id == kNoValue ? std::move(fallback) : constantList(graph, id);
}

}  // namespace

std::optional<Integers> constantList(const Graph& graph, ValueId id) {
  const Constant* constant = graph.constant(id);
  if (constant == nullptr) {
    return std::nullopt;
  }
  Integers list(constant->count());
  for (int64_t entry = 0; entry < std::ssize(list); ++entry) {
    list[entry] = constant->integer(entry);
  }
  return list;
}

std::optional<std::vector<AxisSlice>> constantSlices(const Graph& graph, const Node& node) {
  if (node.op != "Slice" || !hasKnownRanks(graph, node)) {
    return std::nullopt;
  }
  const std::optional<Integers> starts = constantList(graph, node.inputs[1]);
  const std::optional<Integers> ends = constantList(graph, node.inputs[2]);
  if (!starts || !ends) {
    return std::nullopt;
  }
  const auto axes = constantListOr(graph, node.input(3), firstAxes(std::ssize(*starts)));
  const auto steps = constantListOr(graph, node.input(4), Integers(starts->size(), 1));
  if (!axes || !steps) {
    return std::nullopt;
  }
  const int rank = graph.values[node.inputs[0]].shape->size();
  std::vector<AxisSlice> slices(starts->size());
  for (size_t entry = 0; entry < slices.size(); ++entry) {
    slices[entry] = {normalizeAxis((*axes)[entry], rank), (*starts)[entry], (*ends)[entry],
                     (*steps)[entry]};
  }
  return slices;
}

void makeSlice(Graph& graph, Node& node, ValueId source, const std::vector<AxisSlice>& slices) {
  node.op = "Slice";
  node.attributes = {};
  node.inputs = {source};
  for (const auto field :
       {&AxisSlice::start, &AxisSlice::end, &AxisSlice::axis, &AxisSlice::step}) {
    Integers list;
    for (const AxisSlice& slice : slices) {
      list.push_back(slice.*field);
    }
    node.inputs.push_back(graph.addConstant(Constant::ofIntegers(list)));
  }
}

std::optional<PadAmounts> constantPadAmounts(const Graph& graph, const Node& pad) {
  if (!hasKnownRanks(graph, pad)) {
    return std::nullopt;
  }
  const int rank = graph.values[pad.inputs[0]].shape->size();
  const std::optional<Integers> listed = constantList(graph, pad.inputs[1]);
  const std::optional<Integers> axes = constantListOr(graph, pad.input(3), firstAxes(rank));
  if (!listed || !axes) {
    return std::nullopt;
  }
  PadAmounts amounts{Dims(rank, 0), Dims(rank, 0)};
  for (size_t entry = 0; entry < axes->size(); ++entry) {
    const int axis = normalizeAxis((*axes)[entry], rank);
    amounts.before[axis] = (*listed)[entry];
    amounts.after[axis] = (*listed)[axes->size() + entry];
  }
  return amounts;
}

}  // namespace linnet::passes
