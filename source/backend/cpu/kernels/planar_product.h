/// A product whose vectors run along the pixels of planes, and not along channels. It reads the
/// weights one at a time where they lie, so it needs no packing and wastes no lanes on few
/// channels.
#pragma once

#include <cstdint>

namespace linnet::kernels {

/// Each row gives a plane of the output. Its pixel p is scale * sum + bias, where the sum over the
/// steps is of weights[row.weight + step.weight] * input[step.input + p].
struct PlanarProduct {
  /// Pixels are computed in tiles of this many vectors. A vector lies within one line.
  static constexpr int kVectors = 4;

  struct Step {
    int64_t input;
    int64_t weight;
  };

  struct Row {
    int64_t output;
    int64_t weight;
    int64_t channel;  ///< For the scale and the bias.
  };

  const Step* steps = nullptr;
  int64_t stepCount = 0;
  const Row* rows = nullptr;
  int64_t rowCount = 0;

  const float* input = nullptr;
  const float* weights = nullptr;
  const float* scales = nullptr;  ///< May be null.
  const float* bias = nullptr;    ///< May be null.
  float* output = nullptr;

  /// Whether rows come in pairs, whose pixels alternate in the plane of the first.
  bool interleaves = false;
  bool prefetches = false;  ///< For an output that lies in main memory.

  int64_t width = 0;  ///< At least a vector.
  int64_t lines = 1;
  int64_t inputLineStride = 0;
  int64_t outputLineStride = 0;
};

struct PlanarProductKernels {
  void (*multiply)(const PlanarProduct& product);
};

}  // namespace linnet::kernels
