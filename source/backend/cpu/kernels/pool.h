#pragma once

#include "backend/cpu/kernels/window_row.h"

namespace linnet::kernels {

struct PoolKernels {
  /// Padding never wins, and NaN always does.
  void (*maxRow)(const WindowRow& row);

  /// Multiplies the sum for output pixel x by `rowFactor * columnFactors[x]`.
  void (*sumRow)(const WindowRow& row, float rowFactor, const float* columnFactors);
};

}  // namespace linnet::kernels
