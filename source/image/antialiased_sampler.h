#pragma once

#include <linnet/image.h>

#include <cstdint>
#include <vector>

#include "backend/cpu/kernels/image.h"

namespace linnet::image {

/// Resamples a plane with a triangle filter as wide as a target pixel: first down the columns, on
/// the kernels, and then along the one row that this leaves.
class AntialiasedSampler {
 public:
  /// The transform only scales and translates.
  AntialiasedSampler(const kernels::ImageKernels& kernels, const kernels::ImagePlane& plane,
                     const ImageTransform& transform, ImageSize target);

  /// Writes `count` pixels of a target row from column `first`. Each row begins at column 0.
  void sample(int row, int first, int count, float* const* channels);

 private:
  /// For each target position on one axis, the weights of `length` neighbouring source positions.
  struct Taps {
    Taps(double offset, double step, int targetSize, int sourceSize);

    const float* weightsOf(int position) const { return &weights[int64_t{position} * length]; }

    int length;
    std::vector<int> starts;
    std::vector<float> weights;
  };

  void blendRows(int row);

  const kernels::ImageKernels* kernels_;
  kernels::ImagePlane plane_;
  Taps columns_;
  Taps rows_;
  std::vector<float> blended_;
};

}  // namespace linnet::image
