/// Reading an image between its pixels.
#pragma once

#include <array>
#include <cstdint>

#include "ops/vision/grid_sample.h"

namespace linnet::cpu {

/// The pixels along one axis that a coordinate reads. Those outside the image are left out.
struct AxisSample {
  static constexpr int kMostTaps = 4;

  /// The two neighbours of `coordinate`, with zeros around an axis of `size` pixels.
  static AxisSample linear(float coordinate, int64_t size);

  void add(int64_t index, float weight) {
    indices[count] = index;
    weights[count++] = weight;
  }

  int count = 0;
  std::array<int64_t, kMostTaps> indices{};
  std::array<float, kMostTaps> weights{};
};

/// The pixels of a plane that a point reads: every combination of its axes' samples.
class PointSample {
 public:
  /// A point with no axes yet.
  PointSample() {
    offsets_[0] = 0;
    weights_[0] = 1;
  }

  /// Adds the next axis inwards, of `size` pixels.
  void addAxis(const AxisSample& axis, int64_t size);

  float of(const float* plane) const {
    float sum = 0;
    for (int tap = 0; tap < count_; ++tap) {
      sum += weights_[tap] * plane[offsets_[tap]];
    }
    return sum;
  }

  /// The largest term of that sum, or 0 if it has none.
  float largestTermOf(const float* plane) const;

 private:
  static constexpr int kMostTaps = 64;
  static_assert(kMostSampledAxes == 3 && AxisSample::kMostTaps == 4);

  int count_ = 1;
  std::array<int64_t, kMostTaps> offsets_;
  std::array<float, kMostTaps> weights_;
};

}  // namespace linnet::cpu
