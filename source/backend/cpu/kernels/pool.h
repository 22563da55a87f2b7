#pragma once

namespace linnet::kernels {

struct PoolKernels {};

}  // namespace linnet::kernels
