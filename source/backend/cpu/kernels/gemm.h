/// Matrix products. The left matrix is read where it lies; the right one is packed into panels.
///
/// A panel holds some columns, padded with zeros to whole vectors, one step of depth after another.
/// Every output is summed in order of depth, so its bits do not depend on how a product is cut up.
#pragma once

#include <cstdint>

#include "base/activation.h"

namespace linnet::kernels {

/// The left matrix. A plain one sets only the first three fields. The others let a convolution read
/// its patches in place: a row is a pixel, rows are grouped into lines, and a row's depth is made
/// of several separate runs.
struct GemmInput {
  const float* data = nullptr;
  int64_t rowStride = 0;
  int64_t runLength = 0;

  int64_t runCount = 1;
  const int64_t* runOffsets = nullptr;  ///< From the start of a row. Null for one run at 0.

  int64_t rowsPerLine = INT64_MAX;
  int64_t lineStride = 0;
  int64_t firstRow = 0;  ///< The row, counted from `data`, that gives the first output.
};

/// What turns the sums of a 16-bit product into results.
struct ProductScales {
  const float* rowScales = nullptr;  ///< As `GemmInput::data`.
  const float* columnScales = nullptr;
};

/// Rows for a kernel that cannot read them where they lie. Each becomes its values in that kernel's
/// form, zeros up to `scaleAt`, and a vector that begins with the row's scale.
struct RowsToPrepare {
  GemmInput input{};
  int64_t rows = 0;
  float* target = nullptr;
  int64_t scaleAt = 0;  ///< The padded depth, rounded up to whole vectors.
};

/// output = activation(bias + addend + input * weights)
struct Product {
  GemmInput input{};
  const float* weights = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;

  float* output = nullptr;
  int64_t outputStride = 0;

  const float* bias = nullptr;    ///< One for each column, or null.
  const float* addend = nullptr;  ///< A matrix, or null. It may be the output itself.
  int64_t addendStride = 0;
  Activation activation{};
  ProductScales scales{};
};

/// Memory to fetch into the second-level cache while a product runs. It need not be readable.
struct Prefetch {
  const float* start = nullptr;
  int64_t count = 0;
};

/// A right matrix before packing, at any alignment. One of the strides, in floats, must be 1.
struct GemmWeights {
  const void* data = nullptr;
  int64_t depthStride = 0;
  int64_t columnStride = 0;

  /// A factor for each column, or null.
  const float* scales = nullptr;

  /// With `depthStride` 1, says that the depth is stored [channel][tap], as a convolution's is. It
  /// is packed [tap][channel].
  int64_t taps = 1;
};

struct SparseGemmKernels;

struct GemmKernels {
  /// The columns of the fastest tile, and the most that a panel may have.
  int panelWidth;
  int widestPanel;

  /// The rows of the fastest tile. Any number of rows works.
  int tileRows;

  /// Writes one panel, padding included.
  void (*pack)(const GemmWeights& weights, int64_t depth, int64_t columns, float* panel);

  /// Multiplies by one panel. `weightStride` is the floats from one step of depth to the next:
  /// the padded width for a packed panel. Unpacked weights serve if whole vectors can be read.
  void (*multiply)(const Product& product, int64_t weightStride, Prefetch prefetch);

  /// Multiplies one row of one run by two full panels, the second `distance` floats on, with the
  /// same bits as `multiply`. A core reads two streams from memory faster than one.
  void (*multiplyRowByTwo)(const Product& product, int64_t distance);

  /// Runs independent multiply-adds and nothing else. Returns how many flops that was.
  double (*peakLoop)(int64_t iterations);

  /// Null on a tier that has no CPU to gain from it.
  const SparseGemmKernels* sparse;
};

}  // namespace linnet::kernels
