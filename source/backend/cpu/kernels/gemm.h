#pragma once

namespace linnet::kernels {

struct GemmKernels {};

}  // namespace linnet::kernels
