#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/quantized.h"

namespace linnet::kernels {

/// A depthwise filter before packing. Its sums are exact, and are requantised as a product's are.
struct IntegerFilter {
  const int16_t* weights = nullptr;  ///< [channel][row][column], less their zero points.
  const int32_t* bias = nullptr;     ///< May be null.
  const float* scales = nullptr;
  int32_t inputZeroPoint = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
};

struct IntegerDepthwiseKernels {
  /// Whether weights may lie outside the range of int8.
  bool takesWideWeights;

  int64_t (*packedBytes)(const IntegerFilter& filter);
  void (*pack)(const IntegerFilter& filter, std::byte* packed);

  /// The row's padding must be the input's zero point.
  void (*convolveRow)(const ByteWindowRow& row, const std::byte* packed, const ByteRange& range);
};

}  // namespace linnet::kernels
