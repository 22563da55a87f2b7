/// Windows that slide over one plane of floats, with neighbouring columns in the lanes of a vector.
/// ops/conv/plane_blocks.h explains how they are used.
#pragma once

#include <cstdint>

#include "base/activation.h"

namespace linnet::kernels {

/// Copies evenly spaced columns from evenly spaced rows of a plane, and makes up those outside it.
struct PlaneCopy {
  /// The tensor that holds the plane. Any of it may be read, which spares partial loads.
  const float* tensor = nullptr;
  int64_t tensorSize = 0;

  int64_t planeOffset = 0;
  int64_t height = 0;
  int64_t width = 0;
  float padding = 0;

  int64_t firstRow = 0;
  int64_t rowStep = 1;
  int64_t rows = 0;
  int64_t firstColumn = 0;
  int64_t columnStep = 1;
  int64_t columns = 0;  ///< A multiple of the lanes.
  float* target = nullptr;
  int64_t targetStride = 0;  ///< It may be less than `columns`, as rows are written in order.
};

/// Taps that lie one `PlaneBlock::sourceStride` apart, so that outputs can share their loads.
struct TapSeries {
  int64_t offset = 0;
  int64_t count = 1;
};

/// Output (y, x) reads `source[y * sourceStride + x + offset]` for the offset of each tap.
struct PlaneBlock {
  /// Kernels compute whole tiles. So the source must be readable, whatever it holds, for this many
  /// more rows and then this many more vectors.
  static constexpr int64_t kOverreach = 14;

  const float* source = nullptr;
  int64_t sourceStride = 0;  ///< It may be 0 for a single row, which is then faster.
  const TapSeries* taps = nullptr;
  int64_t seriesCount = 0;

  int64_t rows = 0;
  int64_t columns = 0;
  float* target = nullptr;
  int64_t targetStride = 0;
};

/// Output (y, x) is multiplied by `whole * rows[y] * columns[x]`. Both lists are read as far past
/// their ends as a block's source is.
struct PlaneFactors {
  float whole = 1;
  const float* rows = nullptr;
  const float* columns = nullptr;
};

/// Only `convolve` takes series of more than one tap.
struct PlanarKernels {
  void (*copy)(const PlaneCopy& copy);

  /// There is a weight for each tap, in their order.
  void (*convolve)(const PlaneBlock& block, const float* weights, float bias,
                   const Activation& activation);

  /// NaN always wins.
  void (*max)(const PlaneBlock& block);

  /// Gives, as a float, the number of the last tap that is NaN, or else of the first that is
  /// largest. It gives -1 where every tap is minus infinity.
  void (*argMax)(const PlaneBlock& block);

  /// The factors may be null.
  void (*sum)(const PlaneBlock& block, const PlaneFactors* factors);

  /// Adds the source to the target. It takes no taps, and reads nothing outside the block.
  void (*accumulate)(const PlaneBlock& block);
};

}  // namespace linnet::kernels
