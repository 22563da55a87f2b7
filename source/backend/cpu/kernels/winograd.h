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

struct WinogradFit {
  bool isEven = false;  ///< Whether the square suits the transforms.

  /// A bit for each output, row by row, whose window holds only zeros. Its sum is to be taken as 0,
  /// as the transforms would leave the rounding error of other pixels in it.
  uint16_t zeroWindows = 0;
};

struct WinogradOutput {
  float* image = nullptr;
  WinogradSquare square{};

  const float* bias = nullptr;    ///< May be null.
  const float* addend = nullptr;  ///< May be null, or the image itself.
  WinogradSquare addendSquare{};
  Activation activation{};
  uint16_t zeroWindows = 0;
};

/// The last row and column of positions reach only the last row and column of a tile.
/// Transformed values lie `positionStride` apart, with their channels padded to whole vectors.
struct WinogradTransform {
  static constexpr int kLongestSide = 6;

  int kernel;
  int stride;
  int tile;
  int side;  ///< Of the square of input pixels that a tile needs.

  /// In place: the first positions hold the taps. `count` is a whole number of vectors. False if a
  /// result is not finite, and so of no use.
  bool (*transformWeights)(float* positions, int64_t count);

  /// Undoes that, in place. Taps come back within rounding of their kernel's largest, and zeros
  /// exactly.
  void (*restoreWeights)(float* positions, int64_t count);

  /// The transforms mix all pixels of a square, and rely on those outside an output's window to
  /// cancel. An infinity or a NaN never does, and a value that dwarfs its neighbours leaves its
  /// rounding error behind. For such a square this returns false, as it may for one with pixels of
  /// zeros. The window of each output that is needed must reach into the image.
  bool (*transformInput)(const float* image, const WinogradSquare& square, int64_t channels,
                         float* positions, int64_t positionStride);

  /// A closer look at a square that `transformInput` doubted. It keeps sparse data, such as a mask
  /// or a cloud of points, from the slow direct product.
  WinogradFit (*fitByWindows)(const float* image, const WinogradSquare& square, int64_t channels);

  void (*transformOutput)(const float* positions, int64_t positionStride, int64_t channels,
                          const WinogradOutput& output);
};

struct WinogradKernels {
  WinogradTransform transforms[4];
};

}  // namespace linnet::kernels
