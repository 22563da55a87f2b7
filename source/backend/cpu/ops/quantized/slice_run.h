#pragma once

#include "backend/cpu/kernels/block_gemm.h"

namespace linnet::cpu {

/// One run of finite inputs in fixed point. The scale is a power of two.
kernels::SlicedRun sliceRun(const float* values);

}  // namespace linnet::cpu
