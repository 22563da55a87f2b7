#include "ops/movement/slice.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "ops/integer_lists.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

/// Whether a bound is one of the numbers that exporters write for "to the end".
bool meansTheEnd(int64_t bound) {
  return bound == std::numeric_limits<int32_t>::max() ||
         bound > std::numeric_limits<int64_t>::max() / 2;
}

Dim slicedSize(const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  require(step != 0, "a step is 0");
  if (size.known() && start.known() && end.known() && step.known()) {
    return resolveSlice(size.value(), start.value(), end.value(), step.value()).count;
  }
  const bool reachesEnd = end == size || (end.known() && meansTheEnd(end.value()));
  if (start == 0 && reachesEnd && step.known() && step.value() > 0) {
    return ceilDivide(size, step);
  }
  // Clamping hides the size, but equal slices of equal sizes still agree.
  Dim symbol = 0;
  for (const Dim& part : {size, start, end, step}) {
    symbol = combinationOf(symbol, part);
  }
  return symbol;
}

void sliceElements(ShapeContext& context, const Dim& start, const Dim& end, const Dim& step) {
  const std::optional<SymbolicShape> elements = trackedElements(context, 0);
  if (!elements || !start.known() || !end.known() || !step.known()) {
    return;
  }
  const SliceRange range = resolveSlice(elements->size(), start.value(), end.value(), step.value());
  SymbolicShape taken;
  for (int64_t position = 0; position < range.count; ++position) {
    taken.pushBack((*elements)[range.start + position * range.step]);
  }
  context.setElements(0, taken);
}

void sliceShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  const std::optional<SymbolicShape> starts = listedSizes(context, 1);
  std::optional<Integers> listed;
  if (context.hasInput(3)) {
    listed = context.integers(3);
  } else if (starts) {
    listed = firstAxes(starts->size());
  }
  if (!listed) {
    context.setShape(0, unknownShape(shape.size()));
    return;
  }
  const Dims axes = normalizeAxes(*listed, shape.size());
  const auto perAxis = [&](int index) {
    const SymbolicShape list = listedSizes(context, index).value_or(unknownShape(axes.size()));
    require(list.size() == axes.size(), "input ", index, " has ", list.size(),
            " entries; expected ", axes.size());
    return list;
  };
  const SymbolicShape firsts = perAxis(1);
  const SymbolicShape ends = perAxis(2);
  const SymbolicShape steps = context.hasInput(4) ? perAxis(4) : SymbolicShape(axes.size(), 1);
  for (int entry = 0; entry < axes.size(); ++entry) {
    shape[axes[entry]] = slicedSize(shape[axes[entry]], firsts[entry], ends[entry], steps[entry]);
  }
  context.setShape(0, shape);
  if (shape.size() == 1 && axes.size() == 1) {
    sliceElements(context, firsts[0], ends[0], steps[0]);
  }
}

}  // namespace

SliceRange resolveSlice(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) {
    return {};
  }
  const bool forwards = step > 0;
  const int64_t highest = forwards ? size : size - 1;
  end = meansTheEnd(end) ? size : end;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, highest);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, forwards ? 0 : -1, highest);
  if (forwards ? end <= start : end >= start) {
    return {};
  }
  const int64_t count = (end - start + (forwards ? -1 : 1)) / step + 1;
  return {start, count, count > 1 ? step : 1};
}

void defineSlice(OperatorRegistry& registry) {
  registry.add("Slice", {.inputs = {3, 5},
                         .types = indexedTypes,
                         .shapes = sliceShapes,
                         .shapeInputs = {1, 2, 3, 4}});
}

}  // namespace linnet
