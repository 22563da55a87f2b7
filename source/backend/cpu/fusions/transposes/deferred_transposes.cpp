
#include <algorithm>
#include <numeric>

#include "backend/cpu/fusions/transposes/deferred_transposes.h"
#include "ops/conv/window.h"
#include "ops/movement/reshape.h"

namespace linnet::cpu {
namespace {

/// Axes on the two sides of a Reshape that hold the same elements.
struct AxisGroup {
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

/// The shortest groups that provably match. Empty if there are none.
std::vector<AxisGroup> matchAxisGroups(const Transposed& input, const SymbolicShape& from,
                                       const SymbolicShape& to) {
  const Integers fromAxes = axesLongerThanOne(from);
  const Integers toAxes = axesLongerThanOne(to);
  std::vector<AxisGroup> groups;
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
      AxisGroup& group = groups.emplace_back();
      for (; fromBegin < fromEnd; ++fromBegin) {
        group.sourceAxes.push_back(input.permutation[fromAxes[fromBegin]]);
      }
      for (; toBegin < toEnd; ++toBegin) {
        group.outputAxes.push_back(toAxes[toBegin]);
      }
      fromCount = 1;
    }
  }
  return fromBegin == fromAxes.size() && toBegin == toAxes.size() ? groups
                                                                  : std::vector<AxisGroup>();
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

bool Transposed::isChannelsLast() const {
  return rank() >= 3 && permutation == toChannelsFirst(rank());
}

Transposed Transposed::without(const Integers& axes, ValueId smaller) const {
  Integers removed;
  for (const int64_t axis : axes) {
    removed.push_back(sourceAxis(axis));
  }
  Transposed rest{.source = smaller, .permutation = {}, .sinks = sinks};
  for (const int64_t axis : permutation) {
    if (std::find(removed.begin(), removed.end(), axis) == removed.end()) {
      const auto before = [&](int64_t other) { return other < axis; };
      rest.permutation.push_back(axis - std::count_if(removed.begin(), removed.end(), before));
    }
  }
  return rest;
}

Integers inversePermutation(const Integers& permutation) {
  Integers inverse(permutation.size());
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    inverse[permutation[axis]] = static_cast<int64_t>(axis);
  }
  return inverse;
}

const Transposed* DeferredTransposes::find(ValueId id) const {
  const auto found = notes_.find(id);
  return found != notes_.end() ? &found->second : nullptr;
}

void DeferredTransposes::define(ValueId id, Transposed transposed) {
  notes_[id] = std::move(transposed);
}

Transposed DeferredTransposes::compose(ValueId id, const Integers& permutation) const {
  Transposed composed{.source = id, .permutation = permutation};
  if (const Transposed* first = find(id)) {
    composed.source = first->source;
    composed.sinks = first->sinks;
    for (int64_t& axis : composed.permutation) {
      axis = first->sourceAxis(axis);
    }
  }
  composed.sinks = composed.sinks || composed.isChannelsLast();
  return composed;
}

ValueId DeferredTransposes::compute(ValueId id) {
  const Transposed* note = find(id);
  return note != nullptr ? compute(*note) : id;
}

ValueId DeferredTransposes::compute(const Transposed& transposed) {
  const auto [entry, isNew] = computed_.try_emplace({transposed.source, transposed.permutation});
  if (isNew) {
    entry->second = builder_.transpose(transposed.source, transposed.permutation);
  }
  return entry->second;
}

ValueId DeferredTransposes::computeSourceLike(ValueId id, const Transposed& like) {
  const SymbolicShape shape = *builder_.value(id).shape;
  if (shape.size() < like.rank()) {
    if (elementCount(shape) == Dim(1)) {
      return compute(id);
    }
    Integers leading(like.rank() - shape.size());
    std::iota(leading.begin(), leading.end(), 0);
    id = builder_.add("Unsqueeze", {compute(id), builder_.integers(leading)});
  }
  return compute(compose(id, inversePermutation(like.permutation)));
}

// A Reshape merges and splits groups of neighbouring axes. If each group also lies together in the
// source of the Transpose, the source can be reshaped instead, and the Transpose left for later.
std::optional<Transposed> sinkThroughReshape(DeferredTransposes& deferred, const Transposed& input,
                                             const SymbolicShape& from, const SymbolicShape& to) {
  std::vector<AxisGroup> groups = matchAxisGroups(input, from, to);
  std::sort(groups.begin(), groups.end(), [](const AxisGroup& left, const AxisGroup& right) {
    return left.sourceAxes.front() < right.sourceAxes.front();
  });
  Integers sourceOrder;
  Integers outputOrder;
  for (const AxisGroup& group : groups) {
    sourceOrder.insert(sourceOrder.end(), group.sourceAxes.begin(), group.sourceAxes.end());
    outputOrder.insert(outputOrder.end(), group.outputAxes.begin(), group.outputAxes.end());
  }
  if (groups.empty() || std::is_sorted(outputOrder.begin(), outputOrder.end())) {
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

}  // namespace linnet::cpu
