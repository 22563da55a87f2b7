#include "ops/integer_lists.h"

#include <algorithm>
#include <numeric>

namespace linnet {

Dims normalizeAxes(std::span<const int64_t> axes, int rank) {
  Dims normalized;
  for (const int64_t given : axes) {
    const int axis = normalizeAxis(given, rank);
    require(std::count(normalized.begin(), normalized.end(), axis) == 0, "axis ", axis,
            " is listed twice");
    normalized.pushBack(axis);
  }
  return normalized;
}

Integers firstAxes(int64_t count) {
  Integers axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::optional<int64_t> listLength(const ShapeContext& context, int index) {
  const std::optional<SymbolicShape>& shape = context.facts(index).shape;
  if (!shape) {
    return std::nullopt;
  }
  require(shape->size() <= 1, "input ", index, " has the shape ", *shape, "; expected a list");
  const Dim length = elementCount(*shape);
  return length.known() ? std::optional(length.value()) : std::nullopt;
}

std::optional<SymbolicShape> listedSizes(const ShapeContext& context, int index) {
  const std::optional<int64_t> length = listLength(context, index);
  if (!length) {
    return std::nullopt;
  }
  const std::optional<SymbolicShape> sizes = trackedElements(context, index);
  return sizes ? *sizes : unknownShape(*length);
}

std::optional<SymbolicShape> trackedElements(const ShapeContext& context, int index) {
  std::optional<SymbolicShape> elements = context.elements(index);
  if (elements && !context.facts(index).elements && !toConcrete(*elements)) {
    elements.reset();
  }
  return elements;
}

void forwardElements(ShapeContext& context) {
  if (const std::optional<SymbolicShape> elements = trackedElements(context, 0)) {
    context.setElements(0, *elements);
  }
}

std::optional<Integers> constantList(const Graph& graph, ValueId id,
                                     std::optional<Integers> ifAbsent) {
  if (id == kNoValue) {
    return ifAbsent;
  }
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

void repeatElement(ShapeContext& context, const SymbolicShape& shape, const Dim& element) {
  const Dim count = elementCount(shape);
  if (count.known() && count.value() <= static_cast<int64_t>(kMaxRank)) {
    context.setElements(0, SymbolicShape(static_cast<int>(count.value()), element));
  }
}

}  // namespace linnet
