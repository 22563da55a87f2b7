#pragma once

#include <algorithm>

#include "backend/cpu/kernels/reduce.h"
#include "base/arithmetic.h"
#include "base/dims.h"
#include "threading/workers.h"

namespace linnet::cpu {

/// Lets a kernel's elements count as steps.
inline kernels::Progress progressOf(CancelPoll& poll) {
  return {
      [](void* listener, int64_t elements) { static_cast<CancelPoll*>(listener)->step(elements); },
      &poll};
}

/// A dense tensor seen as [outer, length, inner], for work along the middle axis. That work is cut
/// into strips: neighbouring columns of one outer position.
struct AxisSplit {
  static constexpr int64_t kStripColumns = 256;

  struct Strip {
    int64_t offset;         ///< Of its first element.
    int64_t reducedOffset;  ///< The same within [outer, inner].
    kernels::Columns shape;
  };

  static AxisSplit at(const Dims& dims, int64_t listedAxis) {
    const int axis = normalizeAxis(listedAxis, dims.size());
    return {elementCount(dims, 0, axis), dims[axis], elementCount(dims, axis + 1, dims.size())};
  }

  /// A loop with an item for each strip.
  Loop strips(double elementCost, int64_t elementBytes) const {
    const double elements =
        static_cast<double>(length) * static_cast<double>(std::min(inner, kStripColumns));
    return {.count = outer * ceilDivide(inner, kStripColumns),
            .flopsPerItem = elements * elementCost,
            .bytesPerItem = elements * static_cast<double>(elementBytes)};
  }

  Strip strip(int64_t item) const {
    const int64_t stripsPerSlice = ceilDivide(inner, kStripColumns);
    const int64_t slice = item / stripsPerSlice;
    const int64_t column = item % stripsPerSlice * kStripColumns;
    return {slice * length * inner + column,
            slice * inner + column,
            {length, inner, std::min(kStripColumns, inner - column)}};
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

}  // namespace linnet::cpu
