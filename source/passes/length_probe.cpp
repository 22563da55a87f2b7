#include "passes/length_probe.h"

#include <algorithm>
#include <utility>

#include "ops/composite.h"
#include "ops/inference.h"
#include "ops/integer_lists.h"
#include "ops/lowering_steps.h"
#include "ops/movement/slice.h"

namespace linnet::passes {
namespace {

std::optional<Dim> onlyElement(const Graph& graph, ValueId id) {
  if (id == kNoValue || graph.values[id].type != kInt64) {
    return std::nullopt;
  }
  if (const Constant* constant = graph.constant(id);
      constant != nullptr && constant->count() == 1) {
    return constant->integer(0);
  }
  const SymbolicShape list = graph.values[id].elements.value_or(SymbolicShape());
  return list.size() == 1 ? std::optional(list[0]) : std::nullopt;
}

}  // namespace

void resolveDifferences(Graph& graph, ValueId input, int axis, const OperatorRegistry& registry) {
  const Dim size = graph.values[input].shape.value_or(unknownShape(axis + 1))[axis];
  GraphBuilder builder(graph, registry);
  for (Node& node : builder.takeNodes()) {
    const std::optional<Dim> right =
        node.op == "Sub" ? onlyElement(graph, node.inputs[1]) : std::nullopt;
    if (!right || onlyElement(graph, node.inputs[0]) != *right + size) {
      builder.keep(std::move(node));
      continue;
    }
    const int rank =
        std::max(knownRank(builder, {node.inputs[0]}), knownRank(builder, {node.inputs[1]}));
    builder.nameNodes(node.name);
    builder.replace(node.outputs[0], builder.add("Reshape", {sizeAlong(builder, input, axis),
                                                             builder.integers(Integers(rank, 1))}));
  }
}

LengthProbe::LengthProbe(const Graph& graph, const DecoderLengths& lengths, Graph probed,
                         const DecoderLengths& probedLengths, const OperatorRegistry& registry)
    : graph_(std::move(probed)), open_(lengths), probed_(probedLengths) {
  for (const Node& node : graph_.nodes) {
    inferNode(graph_, node, registry);
    if (node.op == "Sub") {
      followDifference(graph, node);
    } else if (node.op == "Slice") {
      followCut(graph, node);
    }
  }
}

const SymbolicShape& LengthProbe::shape(ValueId id) const {
  const std::optional<SymbolicShape>& known = graph_.values[id].shape;
  if (!known) {
    fail(ErrorCode::kUnsupported, "a rank is unknown");
  }
  return *known;
}

bool LengthProbe::followsPast(const Dim& size) const {
  const Dim excess = size - past();
  return excess.known() && excess.value() >= 0;
}

std::optional<int> LengthProbe::cutAxis(ValueId id) const {
  const auto found = cutAxes_.find(id);
  return found != cutAxes_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<LengthProbe::Bound> LengthProbe::boundOf(const Graph& graph, ValueId id,
                                                       int64_t size) const {
  const std::optional<Dim> element = onlyElement(graph, id);
  if (!element) {
    return onlyElement(graph_, id) == size - total() ? std::optional(Bound{size, -1, -1})
                                                     : std::nullopt;
  }
  if (element->known()) {
    return Bound{resolveSlice(size, 0, element->value(), 1).count};
  }
  for (const int64_t tokens : {1, 0}) {
    const Dim offset = *element - (tokens == 1 ? open_.total : open_.past);
    if (offset.known() && offset.value() >= 0) {
      return Bound{offset.value(), 1, tokens};
    }
  }
  // After a mask has broadcast, the graph has another symbol for the number of new tokens.
  return onlyElement(graph_, id) == total() ? std::optional(Bound{0, 1, 1}) : std::nullopt;
}

void LengthProbe::followDifference(const Graph& graph, const Node& node) {
  const std::optional<Dim> left = onlyElement(graph, node.inputs[0]);
  if (left && left->known() && boundOf(graph, node.inputs[1], 0) == Bound{0, 1, 1}) {
    graph_.values[node.outputs[0]].elements = SymbolicShape{*left - total()};
  }
}

void LengthProbe::followCut(const Graph& graph, const Node& slice) {
  const std::optional<Integers> axes = constantList(graph, slice.input(3));
  std::optional<SymbolicShape> table = graph_.values[slice.inputs[0]].shape;
  if (!axes || axes->size() != 1 ||
      constantList(graph, slice.input(4), Integers{1}) != Integers{1} || !table ||
      !toConcrete(*table)) {
    return;
  }
  const int axis = normalizeAxis(axes->front(), table->size());
  const int64_t size = (*table)[axis].value();
  const std::optional<Bound> start = boundOf(graph, slice.inputs[1], size);
  const std::optional<Bound> end = boundOf(graph, slice.inputs[2], size);
  if (!start || !end || (start->past == 0 && end->past == 0)) {
    return;
  }
  const Bound length{end->offset - start->offset, end->past - start->past,
                     end->tokens - start->tokens};
  if (std::min({length.offset, length.past, length.tokens}) < 0 || length.past > 1) {
    return;
  }
  (*table)[axis] = length.offset + length.past * past() + length.tokens * (total() - past());
  graph_.values[slice.outputs[0]].shape = table;
  cutAxes_[slice.outputs[0]] = axis;
  longestTotal_ = std::min(longestTotal_, end->past > 0 ? size - end->offset : size);
}

}  // namespace linnet::passes
