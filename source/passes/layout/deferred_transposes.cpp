#include "passes/layout/deferred_transposes.h"

#include <algorithm>
#include <numeric>

#include "ops/conv/window.h"

namespace linnet::passes {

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

}  // namespace linnet::passes
