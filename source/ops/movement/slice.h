#pragma once

#include <cstdint>

namespace linnet {

/// The positions start, start + step, ... that a Slice takes from one axis.
struct SliceRange {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;  ///< 1 unless there are at least two positions.
};

/// Applies ONNX's rules for bounds that are negative or out of range. `step` must not be 0.
SliceRange resolveSlice(int64_t size, int64_t start, int64_t end, int64_t step);

}  // namespace linnet
