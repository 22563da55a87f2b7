/// Winograd's F(2x2, 3x3) on integers, for tiers that multiply 16-bit integers about as fast as
/// bytes. The filter's transform is doubled along each axis to keep it whole, so sums are exact.
#pragma once

#include "backend/cpu/kernels/integer_gemm.h"

namespace linnet::kernels {

/// The functions are null on other tiers.
struct IntegerWinogradKernels {
  /// A tile turns 4 x 4 pixels into 2 x 2, through one product for each of its positions.
  static constexpr int kInputSide = 4;
  static constexpr int kOutputSide = 2;
  static constexpr int kPositions = kInputSide * kInputSide;

  /// With more, four times a sum might not fit in 32 bits.
  static constexpr int64_t kMostChannels = INT32_MAX / 4 / (9 * 255 * 128);

  int leastChannels = 0;

  /// As in IntegerGemmKernels.
  int panelWidth = 0;
  int tileRows = 0;
  int depthStep = 0;

  /// Writes a panel for each position, of whole vectors of columns by the padded depth.
  void (*pack)(const IntegerWeights& weights, int64_t channels, int64_t columns,
               int16_t* panels) = nullptr;

  /// Turns a tile's pixels, given row by row, into one row of each position's left matrix.
  void (*transformInput)(const uint8_t* const* pixels, int64_t channels, int32_t zeroPoint,
                         int16_t* rows, int64_t positionStride) = nullptr;

  /// The input is transformed rows. There is no bias or zero point.
  void (*multiply)(const IntegerProduct& product) = nullptr;

  /// Turns the products of neighbouring tiles into the sums of two lines of pixels, one after the
  /// other. `bias` may be null.
  void (*transformOutput)(SumRows products, int64_t positionStride, int64_t tiles, int64_t columns,
                          const int32_t* bias, SumRows sums) = nullptr;
};

}  // namespace linnet::kernels
