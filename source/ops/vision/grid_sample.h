#pragma once

#include "graph/attributes.h"

namespace linnet {

/// Sampling between pixels works on lines, images and volumes.
inline constexpr int kMostSampledAxes = 3;

struct GridSampleOptions {
  enum class Mode { kLinear, kNearest, kCubic };
  enum class Padding { kZeros, kBorder, kReflection };

  explicit GridSampleOptions(const Attributes& attributes);

  Mode mode;
  Padding padding;
  bool alignCorners;
};

}  // namespace linnet
