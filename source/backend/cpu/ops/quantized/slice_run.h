#pragma once

#include "backend/cpu/kernels/block_gemm.h"

namespace linnet::cpu {

/// One run of an input row in fixed point. The scale is a power of two, or NaN if a value is not
/// finite.
kernels::SlicedRun sliceRun(const float* values);

}  // namespace linnet::cpu
