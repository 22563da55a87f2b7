#pragma once

namespace linnet::kernels {

struct DepthwiseKernels {};

}  // namespace linnet::kernels
