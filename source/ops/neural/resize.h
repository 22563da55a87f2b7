/// The geometry of Resize, which its shape rule and its executions share.
#pragma once

#include <span>
#include <string_view>

#include "graph/attributes.h"

namespace linnet {

/// An attribute for the opsets in which Resize had no sizes, so that exporters wrote a size as a
/// ratio: the output has that very size, where PyTorch's product might fall one short.
inline constexpr std::string_view kExactScales = "exact_scales";

struct ResizeOptions {
  enum class Mode { kNearest, kLinear, kCubic };
  enum class Rounding { kPreferFloor, kPreferCeil, kFloor, kCeil };
  enum class Aspect { kStretch, kNotLarger, kNotSmaller };
  enum class Mapping {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kCropAndResize,
    kHalfPixelForNearest,
  };

  explicit ResizeOptions(const Attributes& attributes);

  Mode mode;
  Rounding rounding;
  Aspect aspect;
  Mapping mapping;
  bool antialias;
  bool excludeOutside;
  bool exactScales;
  float cubicCoefficient;
  float extrapolationValue;
};

struct ResizeAxis {
  int64_t inputSize = 0;
  int64_t outputSize = 0;

  /// The scale is this fraction. Kept apart, whole coordinates come out exactly whole.
  double numerator = 1;
  double denominator = 1;

  /// The part of the input that is cropped, from 0 to 1.
  double start = 0;
  double end = 1;

  double scale() const { return numerator / denominator; }
  bool changes() const {
    return inputSize != outputSize || numerator != denominator || start != 0 || end != 1;
  }
};

/// The geometry of every axis of `input`. Exactly one of `scales` and `sizes` must have elements.
AxisVector<ResizeAxis> resizeGeometry(const Attributes& attributes, const Dims& input,
                                      std::span<const double> region,
                                      std::span<const double> scales,
                                      std::span<const int64_t> sizes);

}  // namespace linnet
