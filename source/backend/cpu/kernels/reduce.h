#pragma once

namespace linnet::kernels {

struct ReduceKernels {};

}  // namespace linnet::kernels
