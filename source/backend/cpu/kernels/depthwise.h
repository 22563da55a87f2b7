#pragma once

#include "backend/cpu/kernels/window_row.h"
#include "base/activation.h"

namespace linnet::kernels {

/// Weights are packed [vector of channels][row][column][lane], with zeros past the last channel.
struct DepthwiseFilter {
  const float* weights = nullptr;  ///< Those for the first of WindowRow::inputRows.
  int64_t vectorStride = 0;
  const float* bias = nullptr;  ///< May be null.
  Activation activation{};
};

struct DepthwiseKernels {
  void (*convolveRow)(const WindowRow& row, const DepthwiseFilter& filter);
};

}  // namespace linnet::kernels
