/// Kernels of attention, resampling and recurrent cells.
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

/// target[p] = start[p] + the sum of weights[t] * source[offsets[t]], over the taps t of position
/// p, where each of those is a run of `length` floats.
struct Blend {
  const float* source = nullptr;
  int64_t sourceOffset = 0;            ///< Added to every offset.
  const int64_t* firstTaps = nullptr;  ///< For each position, and one more to end the last.
  const int64_t* offsets = nullptr;
  const float* weights = nullptr;
  int64_t positions = 0;
  int64_t length = 0;

  float* target = nullptr;
  int64_t targetStride = 0;
  const float* start = nullptr;  ///< Null for zeros. It may be the target.
  int64_t startStride = 0;
};

/// The same for runs of one float, with as many taps at every position. The tables are
/// [taps][positions].
struct PointBlend {
  const int32_t* offsets = nullptr;
  const float* weights = nullptr;
  int64_t taps = 0;
  int64_t positions = 0;
};

struct NeuralKernels {
  /// Replaces scores by their weights, which are not divided by the sum. `keys` is positive.
  void (*weighScores)(const ScoreBlock& block);

  /// Multiplies each row by its factor.
  void (*scaleRows)(float* rows, int64_t stride, int64_t count, int64_t length,
                    const float* factors);

  /// The product of each row with one vector.
  void (*dotRows)(const float* rows, int64_t stride, int64_t count, int64_t length,
                  const float* vector, float* products);

  void (*blend)(const Blend& blend);
  void (*blendPoints)(const PointBlend& blend, const float* source, float* target);

  /// One step of an LSTM with the usual functions. `gates` holds the sums for the input, output,
  /// forget and cell gates, `size` of each.
  void (*stepLstm)(const float* gates, float* cell, float* hidden, int64_t size);
};

}  // namespace linnet::kernels
