#pragma once

namespace linnet::kernels {

struct NeuralKernels {};

}  // namespace linnet::kernels
