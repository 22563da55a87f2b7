/// Weighted sums of scattered pixels, for Resize and for the overlaps of a transposed convolution.
#pragma once

#include <cstdint>

namespace linnet::kernels {

/// target[p] = start[p] + the sum of weights[t] * source[offsets[t]], over the taps t of position
/// p, where each of those is `length` adjacent floats.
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

/// The same for a length of one, with as many taps at every position. The tables are
/// [taps][positions].
struct PointBlend {
  const int32_t* offsets = nullptr;
  const float* weights = nullptr;
  int64_t taps = 0;
  int64_t positions = 0;
};

struct ResampleKernels {
  void (*blend)(const Blend& blend);
  void (*blendPoints)(const PointBlend& blend, const float* source, float* target);
};

}  // namespace linnet::kernels
