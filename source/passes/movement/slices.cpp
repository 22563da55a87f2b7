#include "passes/movement/slices.h"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/use_index.h"
#include "ops/integer_lists.h"
#include "ops/movement/slice.h"

namespace linnet::passes {
namespace {

/// Turns a node into a Slice.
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

std::optional<AxisSlice> sliceOfGather(const Graph& graph, const Node& node) {
  if (node.op != "Gather" || graph.rank(node.inputs[0]).value_or(0) < 2 ||
      graph.constant(node.inputs[0]) != nullptr || graph.rank(node.inputs[1]) != 1) {
    return std::nullopt;
  }
  const SymbolicShape& shape = *graph.values[node.inputs[0]].shape;
  const int axis = normalizeAxis(node.attributes.integer("axis", 0), shape.size());
  const Integers indices = constantList(graph, node.inputs[1]).value_or(Integers());
  if (indices.empty() || !shape[axis].known()) {
    return std::nullopt;
  }
  // A Slice would clamp an index that a Gather has to refuse.
  const int64_t size = shape[axis].value();
  const int64_t start = indices[0] < 0 ? indices[0] + size : indices[0];
  if (start < 0 || start > size - std::ssize(indices)) {
    return std::nullopt;
  }
  for (int64_t entry = 1; entry < std::ssize(indices); ++entry) {
    if (indices[entry] != indices[0] + entry) {
      return std::nullopt;
    }
  }
  return AxisSlice{axis, start, start + std::ssize(indices)};
}

/// A Slice that takes consecutive positions of one axis.
struct SlicedRange {
  int64_t start;
  int64_t count;
  size_t node;
};

/// By value and axis.
std::map<std::pair<ValueId, int64_t>, std::vector<SlicedRange>> findSlicedRanges(
    const Graph& graph) {
  std::map<std::pair<ValueId, int64_t>, std::vector<SlicedRange>> found;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const auto slices = constantSlices(graph, node);
    if (!slices || slices->size() != 1 || slices->front().step != 1) {
      continue;
    }
    const AxisSlice& slice = slices->front();
    if (const Dim size = (*graph.values[node.inputs[0]].shape)[slice.axis]; size.known()) {
      const SliceRange range = resolveSlice(size.value(), slice.start, slice.end, 1);
      std::vector<SlicedRange>& pieces = found[{node.inputs[0], slice.axis}];
      const auto isLater = [&](const SlicedRange& piece) { return piece.start > range.start; };
      pieces.insert(std::find_if(pieces.begin(), pieces.end(), isLater),
                    {range.start, range.count, index});
    }
  }
  return found;
}

bool coverExactly(const std::vector<SlicedRange>& pieces, const Dim& size) {
  int64_t end = 0;
  for (const SlicedRange& piece : pieces) {
    if (piece.start != end) {
      return false;
    }
    end += piece.count;
  }
  return pieces.size() > 1 && size == end;
}

}  // namespace

std::optional<std::vector<AxisSlice>> constantSlices(const Graph& graph, const Node& node) {
  // The shape rule has checked the lengths of the lists only if it knew every input's rank.
  if (node.op != "Slice" || !graph.rank(node.inputs[0]) || !graph.rank(node.outputs[0])) {
    return std::nullopt;
  }
  const std::optional<Integers> starts = constantList(graph, node.inputs[1]);
  const std::optional<Integers> ends = constantList(graph, node.inputs[2]);
  if (!starts || !ends) {
    return std::nullopt;
  }
  const auto axes = constantList(graph, node.input(3), firstAxes(std::ssize(*starts)));
  const auto steps = constantList(graph, node.input(4), Integers(starts->size(), 1));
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

void turnGathersIntoSlices(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (const std::optional<AxisSlice> slice = sliceOfGather(graph, node)) {
      makeSlice(graph, node, node.inputs[0], {*slice});
    }
  }
}

void mergeSlices(Graph& graph) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    const auto second = constantSlices(graph, node);
    const Node* producer = second ? uses.producer(node.inputs[0]) : nullptr;
    auto slices = producer != nullptr ? constantSlices(graph, *producer) : std::nullopt;
    const auto shareAxis = [](const AxisSlice& left, const AxisSlice& right) {
      return left.axis == right.axis;
    };
    if (second && slices &&
        std::find_first_of(slices->begin(), slices->end(), second->begin(), second->end(),
                           shareAxis) == slices->end()) {
      slices->insert(slices->end(), second->begin(), second->end());
      makeSlice(graph, node, producer->inputs[0], *slices);
    }
  }
}

void joinSlicesIntoSplits(Graph& graph) {
  for (const auto& [place, pieces] : findSlicedRanges(graph)) {
    const auto [whole, axis] = place;
    if (!coverExactly(pieces, (*graph.values[whole].shape)[axis])) {
      continue;
    }
    Node split{.op = "Split", .attributes = {{"axis", axis}}};
    Integers sizes;
    size_t earliest = graph.nodes.size();
    for (const SlicedRange& piece : pieces) {
      sizes.push_back(piece.count);
      split.outputs.push_back(std::exchange(graph.nodes[piece.node].outputs, {}).front());
      earliest = std::min(earliest, piece.node);
    }
    split.inputs = {whole, graph.addConstant(Constant::ofIntegers(sizes))};
    split.name = graph.nodes[earliest].name;
    graph.nodes[earliest] = std::move(split);
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
}

}  // namespace linnet::passes
