#pragma once

#include <cstddef>
#include <cstdint>

#include "base/function_ref.h"
#include "core/slot.h"

namespace linnet {

/// For the copies that the executor makes, one after another, of tensors that are often small.
/// The two do not overlap, unless they are the same.
void copyTensorBytes(const std::byte* source, int64_t bytes, std::byte* target, Workers& workers);

/// Copies slices along one axis of a slot's tensor, from and to dense memory.
class AxisSlices {
 public:
  AxisSlices(const Slot& whole, int axis, Workers& workers);

  /// A slice is `count` positions along the axis, from `first`.
  void read(int64_t first, int64_t count, std::byte* slice) const;
  void write(int64_t first, int64_t count, const std::byte* slice) const;

  struct Piece {
    const std::byte* data;
    int64_t count;
  };

  /// Fills the whole tensor from slices that follow one another.
  void writeAll(int64_t pieceCount, FunctionRef<Piece(int64_t)> piece) const;

  /// The slice's memory if it lies in one piece, and otherwise null.
  const std::byte* contiguous(int64_t first) const {
    return rows_ == 1 ? data_ + first * stepBytes_ : nullptr;
  }

 private:
  void copyRows(const std::byte* source, int64_t sourceStride, std::byte* target,
                int64_t targetStride, int64_t bytes) const;

  Workers& workers_;
  std::byte* data_;
  int64_t rows_ = 0;       ///< The positions of the axes before it.
  int64_t stepBytes_ = 0;  ///< Of one position along it.
  int64_t rowBytes_ = 0;
};

}  // namespace linnet
