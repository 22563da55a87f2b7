#pragma once

#include <cstdint>

namespace linnet::kernels {

/// One row of output from a window that slides over channels-last pixels.
struct WindowRow {
  /// The rows of the input that the window covers, without those in the padding.
  const float* const* inputRows = nullptr;
  int64_t inputRowCount = 0;
  int64_t inputWidth = 0;
  int64_t inputStride = 0;  ///< From one pixel to the next.

  int64_t kernelWidth = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padBefore = 0;

  int64_t channels = 0;
  float* output = nullptr;
  int64_t outputWidth = 0;
  int64_t outputStride = 0;
};

}  // namespace linnet::kernels
