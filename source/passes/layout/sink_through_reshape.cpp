/// A Reshape regroups runs of axes. If each run also lies together in the source of a Transpose,
/// the source can be reshaped instead, and the Transpose left for later.
#include <algorithm>

#include "ops/conv/window.h"
#include "ops/movement/reshape.h"
#include "passes/layout/deferred_transposes.h"

namespace linnet::passes {
namespace {

/// Axes on the two sides of a Reshape that hold the same elements.
struct AxisRun {
  Integers sourceAxes;
  Integers outputAxes;
};

Integers axesLongerThanOne(const SymbolicShape& shape) {
  Integers axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != Dim(1)) {
      axes.push_back(axis);
    }
  }
  return axes;
}

/// The shortest runs that provably match. Empty if there are none.
std::vector<AxisRun> matchAxisRuns(const Transposed& input, const SymbolicShape& from,
                                   const SymbolicShape& to) {
  const Integers fromAxes = axesLongerThanOne(from);
  const Integers toAxes = axesLongerThanOne(to);
  std::vector<AxisRun> runs;
  size_t fromBegin = 0;
  size_t toBegin = 0;
  Dim fromCount = 1;
  for (size_t fromEnd = 1; fromEnd <= fromAxes.size(); ++fromEnd) {
    fromCount = fromCount * from[fromAxes[fromEnd - 1]];
    Dim toCount = 1;
    size_t toEnd = toBegin;
    while (toEnd < toAxes.size() && toCount != fromCount) {
      toCount = toCount * to[toAxes[toEnd++]];
    }
    if (toCount == fromCount) {
      AxisRun& run = runs.emplace_back();
      for (; fromBegin < fromEnd; ++fromBegin) {
        run.sourceAxes.push_back(input.permutation[fromAxes[fromBegin]]);
      }
      for (; toBegin < toEnd; ++toBegin) {
        run.outputAxes.push_back(toAxes[toBegin]);
      }
      fromCount = 1;
    }
  }
  return fromBegin == fromAxes.size() && toBegin == toAxes.size() ? runs : std::vector<AxisRun>();
}

/// All axes, with the listed ones in that order. Those of size 1 stay where they are.
Integers withUnitAxes(const Integers& order, const SymbolicShape& shape) {
  Integers all;
  auto next = order.begin();
  for (int axis = 0; axis < shape.size(); ++axis) {
    all.push_back(shape[axis] == Dim(1) ? axis : *next++);
  }
  return all;
}

}  // namespace

std::optional<Transposed> sinkThroughReshape(DeferredTransposes& deferred, const Transposed& input,
                                             const SymbolicShape& from, const SymbolicShape& to) {
  std::vector<AxisRun> runs = matchAxisRuns(input, from, to);
  std::sort(runs.begin(), runs.end(), [](const AxisRun& left, const AxisRun& right) {
    return left.sourceAxes.front() < right.sourceAxes.front();
  });
  Integers sourceOrder;
  Integers outputOrder;
  for (const AxisRun& run : runs) {
    sourceOrder.insert(sourceOrder.end(), run.sourceAxes.begin(), run.sourceAxes.end());
    outputOrder.insert(outputOrder.end(), run.outputAxes.begin(), run.outputAxes.end());
  }
  if (runs.empty() || std::is_sorted(outputOrder.begin(), outputOrder.end())) {
    return std::nullopt;
  }

  // Axes of size 1 can go anywhere, so the output is channels-last whenever it can be.
  Integers order = to.size() >= 3 ? toChannelsLast(to.size()) : Integers();
  Integers longAxes = order;
  std::erase_if(longAxes, [&](int64_t axis) { return to[axis] == Dim(1); });
  if (longAxes != outputOrder) {
    if (!std::is_sorted(sourceOrder.begin(), sourceOrder.end())) {
      return std::nullopt;
    }
    order = withUnitAxes(outputOrder, to);
  }

  GraphBuilder& builder = deferred.builder();
  const Integers shuffle = withUnitAxes(sourceOrder, *builder.value(input.source).shape);
  const ValueId shuffled = builder.transpose(input.source, shuffle);
  SymbolicShape ordered;
  for (const int64_t axis : order) {
    ordered.pushBack(to[axis]);
  }
  const auto target = constantReshapeTarget(*builder.value(shuffled).shape, ordered);
  if (!target) {
    return std::nullopt;
  }
  return Transposed{
      .source = builder.add("Reshape", {shuffled, builder.integers(*target)}, cancellingCopies()),
      .permutation = inversePermutation(order),
      .sinks = true};
}

}  // namespace linnet::passes
