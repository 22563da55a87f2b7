#pragma once

#include "backend/cpu/ops/elementwise/element_loop.h"

namespace linnet::cpu {

/// For float32, float64, int32, int64 and uint64.
BlockKernel binaryKernel(const kernels::Kernels& kernels, DataType type,
                         kernels::BinaryFunction function);

}  // namespace linnet::cpu
