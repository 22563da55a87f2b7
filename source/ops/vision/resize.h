/// The geometry of Resize, which its shape rule and its executions share.
#pragma once

#include <span>
#include <string_view>

#include "graph/attributes.h"

namespace linnet {

/// An attribute of Linnet's own, which says how a size is multiplied by a scale before it is
/// rounded down:
/// - "float64", the default, is PyTorch's way.
/// - "exact" is for the opsets in which Resize had no sizes, so that exporters wrote a size as a
///   ratio. The output has that very size, where PyTorch's product might fall one short.
/// - "float32" is for version 1 of `.lnn`, whose other shapes were folded from such products.
inline constexpr std::string_view kSizeArithmetic = "size_arithmetic";

struct ResizeOptions {
  enum class Mode { kNearest, kLinear, kCubic };
  enum class SizeArithmetic { kFloat64, kExact, kFloat32 };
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
  SizeArithmetic sizeArithmetic;
  bool antialias;
  bool excludeOutside;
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
