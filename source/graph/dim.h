/// Sizes that may be unknown until a run, with enough algebra to prove that two of them are equal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/dims.h"

namespace linnet {

/// An integer of the form factor * symbol + offset, which is known when the factor is 0.
///
/// A symbol is an odd 64-bit hash of the expression that it stands for, so no table is needed.
/// Symbols multiply modulo 2^64, where odd numbers have inverses, so (a * b * 384) / (b * a * 32)
/// is 12. Arithmetic on known values is ordinary, and refuses overflow.
class Dim {
 public:
  Dim() = default;
  Dim(int64_t value) : offset_(value) {}

  /// A size that equals no other.
  static Dim unknown();

  bool known() const { return factor_ == 0; }

  /// Requires known().
  int64_t value() const { return offset_; }

  /// The same for sizes that are provably equal.
  uint64_t hash() const;

  /// Provably equal. False also means "cannot tell"; see provablyDiffer.
  friend bool operator==(const Dim& left, const Dim& right);

  friend Dim operator+(const Dim& left, const Dim& right);
  friend Dim operator-(const Dim& left, const Dim& right);
  friend Dim operator*(const Dim& left, const Dim& right);

  /// A known divisor must be positive.
  friend Dim floorDivide(const Dim& value, const Dim& divisor);
  friend Dim ceilDivide(const Dim& value, const Dim& divisor);

  /// For a division that is known to leave no remainder, as in a Reshape.
  friend Dim exactDivide(const Dim& value, const Dim& divisor);

  /// An unknown that is the same whenever these two are, in either order.
  friend Dim combinationOf(const Dim& left, const Dim& right);

  /// The number, or "?".
  friend std::string toString(const Dim& dim);

 private:
  Dim(int64_t factor, uint64_t symbol, int64_t offset);

  /// The same value with the offset hidden inside a symbol, or a known value as factor * 1.
  Dim monomial() const;

  int64_t factor_ = 0;
  uint64_t symbol_ = 1;
  int64_t offset_ = 0;
};

using SymbolicShape = AxisVector<Dim>;

inline bool provablyDiffer(const Dim& left, const Dim& right) {
  return left.known() && right.known() && left.value() != right.value();
}

Dim elementCount(const SymbolicShape& shape, int first, int last);
Dim elementCount(const SymbolicShape& shape);

SymbolicShape toSymbolic(const Dims& dims);

/// Empty unless every size is known.
std::optional<Dims> toConcrete(const SymbolicShape& shape);

SymbolicShape unknownShape(int64_t rank);

/// Two sizes that must be equal: the better known of them. `what` names them if they are not.
Dim unify(const Dim& left, const Dim& right, const char* what);

/// NumPy's broadcasting. Refuses shapes that provably do not fit.
SymbolicShape broadcast(const SymbolicShape& left, const SymbolicShape& right);

}  // namespace linnet
