#pragma once

#include <vector>

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/ops/conv/conv_geometry.h"

namespace linnet::cpu {

/// Presents the input of a convolution as the left matrix of a product, with a row for each output
/// pixel, in any rank and type. Patches are described and not gathered: at most the input is copied
/// once, with its padding.
class Patches {
 public:
  Patches(Context& context, const ConvGeometry& geometry, DataType type);

  /// The output is this many planes, each the rows of one product. A plane is usually an image.
  int64_t planeCount() const { return elementCount(planeDims_); }
  int64_t planeRows() const { return planeRows_; }

  /// The sizes of the product for one plane and one group.
  kernels::ProductShape shape() const;

  /// Returns the data to read: `input`, or its copy with every byte of the padding set to `filler`.
  const std::byte* prepare(const RunContext& run, const std::byte* input, uint8_t filler) const;

  kernels::LeftMatrix matrix(const std::byte* data, int64_t plane, int64_t group) const;

 private:
  void listSegments(const Dims& strides, int64_t channelStride);
  void padLine(const std::byte* input, int64_t line, std::byte filler, std::byte* target) const;

  ConvGeometry geometry_;
  int64_t elementBytes_;

  /// Lines of the padded copy, by image and each axis but the last. Empty if there is no copy.
  Dims paddedLines_;
  int64_t paddedWidth_ = 0;
  int64_t pixelBytes_ = 0;
  Scratch<std::byte> padded_;

  Dims planeDims_;
  Dims planeStrides_;
  int64_t planeRows_ = 0;
  int64_t groupStride_ = 0;
  kernels::LeftMatrix matrix_;
  std::vector<int64_t> segmentOffsets_;
};

}  // namespace linnet::cpu
