/// Kernels on quantised tensors, which are always unsigned bytes here. They round ties to even and
/// use no fused multiply-add, so every build gives the same bytes.
#pragma once

#include <cstdint>

#include "base/activation.h"

namespace linnet::kernels {

/// How a real number of steps becomes a byte: clamp(round(steps) + zeroPoint, low, high).
struct ByteRange {
  int32_t zeroPoint = 0;
  int32_t low = 0;
  int32_t high = 255;
};

/// A matrix of bytes, each standing for (byte - zeroPoint) * factor.
struct ByteTerm {
  const uint8_t* data = nullptr;
  int64_t rowStride = 0;
  bool repeats = false;  ///< One element stands for its whole row.
  int32_t zeroPoint = 0;
  float factor = 1;
};

/// The output may be a term of the same layout.
struct ByteBlock {
  uint8_t* output = nullptr;
  int64_t outputStride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  ByteRange range{};
};

/// Integer sums. Each row can be read and written up to the end of its last vector.
struct SumRows {
  int32_t* data = nullptr;
  int64_t stride = 0;
};

struct Epilogue;

/// One row of output from a window that slides over channels-last pixels.
struct ByteWindowRow {
  /// One for each row of the window. Those in the padding point at a row of `padding`.
  const uint8_t* const* inputRows = nullptr;
  int64_t kernelHeight = 1;
  int64_t inputWidth = 0;
  int64_t inputStride = 0;  ///< From one pixel to the next.
  uint8_t padding = 0;

  int64_t kernelWidth = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padBefore = 0;

  int64_t channels = 0;
  uint8_t* output = nullptr;
  int64_t outputWidth = 0;
  int64_t outputStride = 0;
};

struct FloatRange {
  float low = 0;
  float high = 0;
};

struct QuantizedKernels {
  /// The channels of a pixel that `quantizePlanes` writes.
  static constexpr int kPixelBytes = 4;

  /// Divides by the scale. NaN gives the zero point.
  void (*quantize)(const float* input, int64_t count, float scale, int32_t zeroPoint,
                   uint8_t* output);

  /// Also interleaves up to kPixelBytes planes. The channels left over get the zero point.
  void (*quantizePlanes)(const float* input, int64_t planes, int64_t planeStride, int64_t count,
                         float scale, int32_t zeroPoint, uint8_t* output);

  void (*dequantize)(const uint8_t* input, int64_t count, float scale, int32_t zeroPoint,
                     float* output);

  /// The least range that holds zero and all the values but NaN.
  FloatRange (*range)(const float* input, int64_t count);

  /// Applies the epilogue of product.h to sums that already hold any int32 bias.
  void (*finishSums)(SumRows sums, int64_t rows, int64_t columns, const Epilogue& epilogue);

  void (*add)(const ByteTerm& left, const ByteTerm& right, const ByteBlock& block);
  void (*multiply)(const ByteTerm& left, const ByteTerm& right, const ByteBlock& block);

  /// Maps each byte through a table of 256.
  void (*lookUp)(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output);

  void (*maxRow)(const ByteWindowRow& row);

  /// Adds each of `pixels` pixels, of `channels` bytes, to one row of sums.
  void (*sumPixels)(const uint8_t* input, int64_t pixels, int64_t stride, int64_t channels,
                    int32_t* sums);

  int32_t (*sum)(const uint8_t* input, int64_t count);
};

}  // namespace linnet::kernels
