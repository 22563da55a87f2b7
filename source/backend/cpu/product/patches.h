#pragma once

#include <vector>

#include "backend/cpu/kernels/gemm.h"
#include "backend/cpu/ops/conv/conv_geometry.h"

namespace linnet::cpu {

/// Presents the input of a convolution as the left matrix of a product, with a row for each output
/// pixel. No patch is ever gathered: at most the input is copied once, with its padding.
class Patches {
 public:
  Patches() = default;
  Patches(Context& context, const ConvGeometry& geometry);

  /// The output is this many planes, each the rows of one product. A plane is usually an image.
  int64_t planeCount() const { return elementCount(planeDims_); }
  int64_t planeRows() const { return planeRows_; }

  /// How many steps of depth lie together.
  int64_t runLength() const { return matrix_.runLength; }

  /// Returns the data to read: `input`, or its padded copy.
  const float* prepare(const RunContext& run, const float* input) const;

  kernels::GemmInput matrix(const float* data, int64_t plane, int64_t group) const;

 private:
  void listRuns(const Dims& strides, int64_t channelStride);
  void padLine(const float* input, int64_t line, float* target) const;

  ConvGeometry geometry_;

  /// Lines of the padded copy, by image and each axis but the last. Empty if there is no copy.
  Dims paddedLines_;
  int64_t paddedWidth_ = 0;
  int64_t pixelSize_ = 0;
  Scratch<float> padded_;

  Dims planeDims_;
  Dims planeStrides_;
  int64_t planeRows_ = 0;
  int64_t groupStride_ = 0;
  kernels::GemmInput matrix_;
  std::vector<int64_t> runOffsets_;
};

}  // namespace linnet::cpu
