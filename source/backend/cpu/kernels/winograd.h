#pragma once

namespace linnet::kernels {

struct WinogradKernels {};

}  // namespace linnet::kernels
