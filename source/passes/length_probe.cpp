#include "passes/length_probe.h"

#include <algorithm>
#include <utility>

#include "ops/composite.h"
#include "ops/inference.h"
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

LengthProbe::LengthProbe(Graph graph, const Dim& past, const Dim& total,
                         const OperatorRegistry& registry)
    : graph_(std::move(graph)), past_(past), total_(total) {
  for (const Node& node : graph_.nodes) {
    inferNode(graph_, node, registry);
    if (node.op == "Sub") {
      followDifference(node);
    } else if (node.op == "Slice") {
      followCut(node);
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
  const Dim excess = size - past_;
  return excess.known() && excess.value() >= 0;
}

std::optional<int> LengthProbe::cutAxis(ValueId id) const {
  const auto found = cutAxes_.find(id);
  return found != cutAxes_.end() ? std::optional(found->second) : std::nullopt;
}

void LengthProbe::followDifference(const Node& node) {
  const std::optional<Dim> left = onlyElement(graph_, node.inputs[0]);
  const std::optional<Dim> right = onlyElement(graph_, node.inputs[1]);
  if (left && left->known() && right == total_) {
    graph_.values[node.outputs[0]].elements = SymbolicShape{*left - total_};
  }
}

void LengthProbe::followCut(const Node& slice) {
  std::optional<Dim> bounds[] = {onlyElement(graph_, slice.inputs[1]),
                                 onlyElement(graph_, slice.inputs[2])};
  const std::optional<Dim> listed = onlyElement(graph_, slice.input(3));
  if (!bounds[0] || !bounds[1] || (bounds[0]->known() && bounds[1]->known()) || !listed ||
      !listed->known() ||
      (slice.input(4) != kNoValue && onlyElement(graph_, slice.inputs[4]) != 1)) {
    return;
  }
  const std::optional<Dims> table =
      toConcrete(graph_.values[slice.inputs[0]].shape.value_or(unknownShape(1)));
  if (!table) {
    return;
  }
  const int axis = normalizeAxis(listed->value(), table->size());
  const int64_t size = (*table)[axis];
  int64_t longest = size;
  Dim length = 0;
  for (std::optional<Dim> bound : bounds) {
    if (bound->known()) {
      bound = resolveSlice(size, 0, bound->value(), 1).count;
    } else if (followsPast(*bound)) {
      longest = std::min(longest, (size + total_ - *bound).value());
    } else if (bound != size - total_) {
      return;
    }
    length = *bound - length;
  }
  if (followsPast(length) || (length.known() && length.value() > 0)) {
    SymbolicShape result = toSymbolic(*table);
    result[axis] = length;
    graph_.values[slice.outputs[0]].shape = result;
    cutAxes_[slice.outputs[0]] = axis;
    longestTotal_ = std::min(longestTotal_, longest);
  }
}

}  // namespace linnet::passes
