/// Winograd's transforms for convolution. A square of input pixels and the weights are each turned
/// into as many positions as the square has pixels; each position is one matrix product; and the
/// products are turned back into a tile of output pixels.
#pragma once

#include <cstdint>

#include "base/activation.h"

namespace linnet::kernels {

/// A square of channels-last pixels, of which only some may lie inside the image.
struct WinogradSquare {
  int64_t origin = 0;  ///< The offset of the top left pixel, even if that is outside.
  int64_t lineStride = 0;
  int64_t pixelStride = 0;
  int firstRow = 0;
  int endRow = 0;
  int firstColumn = 0;
  int endColumn = 0;
};

struct WinogradOutput {
  float* image = nullptr;
  WinogradSquare square{};

  const float* bias = nullptr;    ///< May be null.
  const float* addend = nullptr;  ///< May be null, or the image itself.
  WinogradSquare addendSquare{};
  Activation activation{};
};

/// The last row and column of positions reach only the last row and column of a tile.
/// Transformed values lie `positionStride` apart, with their channels padded to whole vectors.
struct WinogradTransform {
  int kernel;
  int stride;
  int tile;
  int side;  ///< Of the square of input pixels that a tile needs.

  /// In place: the first positions hold the taps. `count` is a whole number of vectors.
  void (*transformWeights)(float* positions, int64_t count);

  void (*transformInput)(const float* image, const WinogradSquare& square, int64_t channels,
                         float* positions, int64_t positionStride);

  void (*transformOutput)(const float* positions, int64_t positionStride, int64_t channels,
                          const WinogradOutput& output);
};

struct WinogradKernels {
  WinogradTransform transforms[4];
};

}  // namespace linnet::kernels
