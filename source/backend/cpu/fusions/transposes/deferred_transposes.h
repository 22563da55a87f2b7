#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ops/graph_builder.h"

namespace linnet::cpu {

/// A value that equals Transpose(source, permutation), and has not been computed.
struct Transposed {
  ValueId source = kNoValue;
  Integers permutation;

  /// Whether it comes from a channels-last value. Other Transposes are only merged, not moved.
  bool sinks = false;

  int rank() const { return static_cast<int>(permutation.size()); }

  /// The axis of the source that an axis of the value, which may count from the end, comes from.
  int64_t sourceAxis(int64_t axis) const { return permutation[normalizeAxis(axis, rank())]; }

  bool isChannelsLast() const;

  /// The same after some axes of the value are removed, and the matching ones of `smaller`.
  Transposed without(const Integers& axes, ValueId smaller) const;
};

/// Keeps Transposes as notes on their values, and adds them to the graph only when one is needed.
class DeferredTransposes {
 public:
  explicit DeferredTransposes(GraphBuilder& builder) : builder_(builder) {}

  GraphBuilder& builder() const { return builder_; }

  /// Null if the value is computed as it is.
  const Transposed* find(ValueId id) const;

  /// Says what a value, whose node was left out, is equal to.
  void define(ValueId id, Transposed transposed);

  /// Transpose(id, permutation) as a note.
  Transposed compose(ValueId id, const Integers& permutation) const;

  /// A computed value equal to this one.
  ValueId compute(ValueId id);
  ValueId compute(const Transposed& transposed);

  /// A computed value that gives `id` when it is permuted as `like` is.
  ValueId computeSourceLike(ValueId id, const Transposed& like);

 private:
  GraphBuilder& builder_;
  std::map<ValueId, Transposed> notes_;
  std::map<std::pair<ValueId, Integers>, ValueId> computed_;
};

Integers inversePermutation(const Integers& permutation);

/// For a Reshape or its kin whose input is `input`: the output as a note, if that costs no more
/// than a channel shuffle.
std::optional<Transposed> sinkThroughReshape(DeferredTransposes& deferred, const Transposed& input,
                                             const SymbolicShape& from, const SymbolicShape& to);

}  // namespace linnet::cpu
