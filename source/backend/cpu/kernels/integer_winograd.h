/// Winograd's F(2x2, 3x3) and F(4x4, 3x3) on 16-bit integers. The filter's transform is scaled to
/// keep it whole, and the scale is divided out of the sums, so they are exact.
#pragma once

#include "backend/cpu/kernels/quantized.h"

namespace linnet::kernels {

/// A tile turns a square of pixels into one that is 2 smaller, through one product for each of its
/// positions.
struct IntegerTiling {
  static constexpr int kMostPositions = 36;
  static constexpr int kTaps = 9;

  /// Zero where the build's direct product is as fast.
  int outputSide = 0;

  /// The scale takes some of the 32 bits, so every true sum must be smaller than this.
  int64_t sumLimit = 0;

  /// Turns one output channel's weights, [channel][tap], into a row of channels for each position.
  /// Unsigned weights count as 128 less.
  void (*transformFilter)(const uint8_t* taps, bool isUnsigned, int64_t channels,
                          int16_t* positions, int64_t positionStride) = nullptr;

  /// Turns a tile's pixels, given row by row, into one row of each position's left matrix.
  void (*transformInput)(const uint8_t* const* pixels, int64_t channels, int32_t zeroPoint,
                         int16_t* rows, int64_t positionStride) = nullptr;

  /// Turns the products of neighbouring tiles into the sums of `outputSide` lines of pixels, one
  /// after the other. `bias` may be null.
  void (*transformOutput)(SumRows products, int64_t positionStride, int64_t tiles, int64_t columns,
                          const int32_t* bias, SumRows sums) = nullptr;
};

struct IntegerWinogradKernels {
  /// The larger first.
  IntegerTiling tilings[2]{};

  /// The transforms take whole vectors of channels.
  int leastChannels = 0;
};

}  // namespace linnet::kernels
