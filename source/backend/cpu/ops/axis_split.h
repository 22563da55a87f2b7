#pragma once

#include <algorithm>

#include "backend/cpu/kernels/reduce.h"
#include "base/arithmetic.h"
#include "core/execution.h"

namespace linnet::cpu {

/// Lets a kernel's elements count as steps.
inline kernels::Progress progressOf(CancelPoll& poll) {
  return {
      [](void* listener, int64_t elements) { static_cast<CancelPoll*>(listener)->step(elements); },
      &poll};
}

/// A dense tensor seen as [outer, length, inner], for work along the middle axis.
///
/// Each outer position holds a matrix of `length` rows and `inner` columns. Its columns do not
/// depend on one another, so threads divide them. They take them in blocks of neighbouring columns,
/// so that each row is read in order and the block's running results stay in the first-level cache.
struct AxisSplit {
  static constexpr int64_t kBlockColumns = 256;

  struct Block {
    int64_t offset;         ///< Of its first element.
    int64_t reducedOffset;  ///< The same within [outer, inner].
    kernels::Columns shape;
  };

  /// `listedAxis` may count from the end.
  static AxisSplit at(const Operand& operand, int64_t listedAxis) {
    const Dims& dims = operand.dims;
    const int axis = normalizeAxis(listedAxis, dims.size());
    return {elementCount(dims, 0, axis), dims[axis], elementCount(dims, axis + 1, dims.size()),
            sizeOf(operand.type)};
  }

  int64_t rowBytes() const { return checkedMultiply(inner, elementBytes); }

  /// A loop with an item for each block. `accesses` is 2 if each element is written as well as
  /// read.
  Loop blocks(double elementCost, int64_t accesses) const {
    const double elements =
        static_cast<double>(length) * static_cast<double>(std::min(inner, kBlockColumns));
    return {.count = outer * ceilDivide(inner, kBlockColumns),
            .flopsPerItem = elements * elementCost,
            .bytesPerItem = elements * static_cast<double>(accesses * elementBytes)};
  }

  Block block(int64_t item) const {
    const int64_t blocksPerMatrix = ceilDivide(inner, kBlockColumns);
    const int64_t matrix = item / blocksPerMatrix;
    const int64_t column = item % blocksPerMatrix * kBlockColumns;
    return {matrix * length * inner + column,
            matrix * inner + column,
            {length, inner, std::min(kBlockColumns, inner - column)}};
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  int64_t elementBytes = 1;
};

}  // namespace linnet::cpu
