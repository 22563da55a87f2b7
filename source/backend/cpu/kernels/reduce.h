/// Kernels that combine the values along one axis: reductions, softmax and norms. Rows are dense,
/// lengths are positive, and the order of each sum depends only on its length.
#pragma once

#include <cstdint>

namespace linnet::kernels {

/// The minimum and the maximum are NaN if any value is.
enum class Reduction : uint8_t { kSum, kProduct, kMinimum, kMaximum };

/// `columns` neighbouring columns, each of `length` values that lie `stride` apart.
struct Columns {
  int64_t length = 0;
  int64_t stride = 0;
  int64_t columns = 0;
};

/// Hears how many more elements a kernel has passed over, every few thousand. It may throw, which
/// is how a long row is cancelled.
struct Progress {
  void (*report)(void* listener, int64_t elements) = nullptr;
  void* listener = nullptr;
};

/// output = (x - mean) / sqrt(variance + epsilon) * scale + bias, for one row x.
template <typename T>
struct NormRow {
  const T* input = nullptr;

  /// If there is a residual, x is input + residual, and is stored in `sum`. That may be `output`.
  const T* residual = nullptr;
  T* sum = nullptr;

  /// Each has an element for every `channelLength` of the row. Null stands for ones, or zeros.
  const T* scale = nullptr;
  const T* bias = nullptr;
  int64_t channelLength = 1;

  T* output = nullptr;
  int64_t length = 0;
  float epsilon = 0;

  /// Otherwise the mean is taken as 0, which gives an RMS norm.
  bool centered = true;

  Progress progress{};
};

template <typename T>
struct NormStatistics {
  T mean;
  T inverseDeviation;
};

/// The output of a softmax or a norm may be its input.
struct ReduceKernels {
  void (*softmax)(const float* input, float* output, int64_t rows, int64_t length);
  void (*logSoftmax)(const float* input, float* output, int64_t rows, int64_t length);
  void (*softmaxColumns)(const float* input, float* output, const Columns& shape, bool logarithmic,
                         Progress progress);

  /// One row, in stretches whose sums are added in a double.
  void (*softmaxLongRow)(const float* input, float* output, int64_t length, bool logarithmic,
                         Progress progress);

  /// These write one value for each row, or column.
  void (*reduceRows)(const float* input, float* output, int64_t rows, int64_t length,
                     Reduction reduction);
  void (*reduceColumns)(const float* input, float* output, const Columns& shape,
                        Reduction reduction);

  NormStatistics<float> (*normalize)(const NormRow<float>& row);
};

}  // namespace linnet::kernels
