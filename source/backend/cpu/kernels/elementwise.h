#pragma once

namespace linnet::kernels {

struct ElementwiseKernels {};

}  // namespace linnet::kernels
