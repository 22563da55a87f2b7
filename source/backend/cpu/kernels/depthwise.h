#pragma once

#include "backend/cpu/kernels/window_row.h"
#include "base/activation.h"

namespace linnet::kernels {

/// Weights are packed [vector of channels][row][column][member of the group][lane], with zeros past
/// the last channel.
struct DepthwiseFilter {
  const float* weights = nullptr;  ///< Those for the first of WindowRow::inputRows.
  int64_t vectorStride = 0;
  const float* bias = nullptr;  ///< May be null.
  Activation activation{};

  /// Each output reads a group of this many neighbouring channels. It divides a vector's lanes.
  int64_t groupWidth = 1;
};

struct DepthwiseKernels {
  void (*convolveRow)(const WindowRow& row, const DepthwiseFilter& filter);
};

}  // namespace linnet::kernels
