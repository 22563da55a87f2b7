/// What attention needs besides matrix products.
#pragma once

#include <cstdint>

namespace linnet::kernels {

/// The scores of some queries for one block of keys, and the state of their running softmax.
struct ScoreBlock {
  float* scores = nullptr;
  int64_t scoreStride = 0;  ///< Rows have room for whole vectors.
  int64_t rows = 0;
  int64_t keys = 0;

  /// The softmax is that of scores * scale + bias. The scale is positive; the bias may be null.
  float scale = 1;
  const float* bias = nullptr;
  int64_t biasStride = 0;

  /// For each row: the largest score so far, and the sum of the weights relative to it.
  float* maxima = nullptr;
  float* sums = nullptr;

  /// For each row, is set to the factor that makes earlier weights relative to the new maximum.
  /// Null for the first block, before which `maxima` and `sums` hold nothing.
  float* corrections = nullptr;
};

struct AttentionKernels {
  /// Replaces scores by their weights, which are not divided by the sum. `keys` is positive.
  void (*weighScores)(const ScoreBlock& block);

  /// Multiplies each row by its factor.
  void (*scaleRows)(float* rows, int64_t stride, int64_t count, int64_t length,
                    const float* factors);

  /// The product of each row with one vector.
  void (*dotRows)(const float* rows, int64_t stride, int64_t count, int64_t length,
                  const float* vector, float* products);
};

}  // namespace linnet::kernels
