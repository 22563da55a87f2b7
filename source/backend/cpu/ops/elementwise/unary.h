#pragma once

#include "backend/cpu/ops/elementwise/element_loop.h"

namespace linnet::cpu {

/// Applies a function to the node's first input, which is float32.
Task planUnaryKernel(Context& context, const kernels::UnaryFunction& function);

}  // namespace linnet::cpu
