#pragma once

namespace linnet::kernels {

struct CopyKernels {};

}  // namespace linnet::kernels
