#include "backend/cpu/ops/vision/point_sample.h"

#include <algorithm>
#include <cmath>

namespace linnet::cpu {

AxisSample AxisSample::linear(float coordinate, int64_t size) {
  AxisSample sample;
  if (coordinate > -1 && static_cast<double>(coordinate) < static_cast<double>(size)) {
    const float whole = std::floor(coordinate);
    const auto index = static_cast<int64_t>(whole);
    if (index >= 0) {
      sample.add(index, 1 - (coordinate - whole));
    }
    if (index + 1 < size) {
      sample.add(index + 1, coordinate - whole);
    }
  }
  return sample;
}

void PointSample::addAxis(const AxisSample& axis, int64_t size) {
  // Backwards, so that each tap is read before it is overwritten.
  for (int tap = count_ - 1; tap >= 0; --tap) {
    const int64_t offset = offsets_[tap] * size;
    const float weight = weights_[tap];
    for (int inner = 0; inner < axis.count; ++inner) {
      offsets_[tap * axis.count + inner] = offset + axis.indices[inner];
      weights_[tap * axis.count + inner] = weight * axis.weights[inner];
    }
  }
  count_ *= axis.count;
}

float PointSample::largestTermOf(const float* plane) const {
  float largest = 0;
  for (int tap = 0; tap < count_; ++tap) {
    const float term = weights_[tap] * plane[offsets_[tap]];
    largest = tap == 0 ? term : std::max(largest, term);
  }
  return largest;
}

}  // namespace linnet::cpu
