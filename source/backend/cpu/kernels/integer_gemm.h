/// Exact products of unsigned by signed bytes. Sums wrap at 32 bits, and nothing saturates.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/quantized.h"

namespace linnet::kernels {

/// A right matrix before packing.
struct IntegerWeights {
  const uint8_t* data = nullptr;
  int64_t depthStride = 0;
  int64_t columnStride = 0;

  /// Unsigned weights are packed as 128 less.
  bool isUnsigned = false;

  /// The depth is stored [channel][tap], as a convolution's is. It is packed [tap][channel].
  int64_t taps = 1;
};

/// sums = bias + (input - zeroPoint) * panel
struct IntegerProduct {
  /// Rows of bytes, or of what `convert` made of them. The padding of their depth must be readable.
  const void* input = nullptr;
  int64_t rowStride = 0;  ///< In elements.
  int64_t rows = 0;
  int64_t paddedDepth = 0;
  int32_t zeroPoint = 0;

  const std::byte* panel = nullptr;
  int64_t columns = 0;
  const int32_t* bias = nullptr;  ///< One for each column, or null.
  SumRows sums{};

  /// Bytes to fetch into the second-level cache meanwhile. They need not be readable.
  const std::byte* prefetch = nullptr;
  int64_t prefetchBytes = 0;
};

struct IntegerGemmKernels {
  /// The most columns in a panel, and the rows of its tile. Any number of rows works.
  int panelWidth;
  int tileRows;

  /// The depth is padded to a multiple of this.
  int depthStep;

  /// Rewrites bytes as the elements that `multiply` reads. Null if it reads them as they are.
  void (*convert)(const uint8_t* input, int64_t count, void* output);
  int elementBytes;

  /// A panel is padded to whole vectors of columns. It has the int32 sum of each column, a byte for
  /// each column and step of the padded depth, and on some tiers the order of those steps. A depth
  /// of zero is padded to one step.
  int64_t (*panelBytes)(int64_t paddedDepth, int64_t columns);
  void (*pack)(const IntegerWeights& weights, int64_t depth, int64_t columns, std::byte* panel);

  void (*multiply)(const IntegerProduct& product);
};

}  // namespace linnet::kernels
