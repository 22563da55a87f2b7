#include "backend/cpu/product/patches.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace linnet::cpu {

Patches::Patches(Context& context, const ConvGeometry& geometry, DataType type)
    : geometry_(geometry), elementBytes_(sizeOf(type)) {
  const WindowAxes& axes = geometry.axes;
  const int rank = axes.size();
  const int64_t planesPerImage = geometry.planarInput ? geometry.inputChannels : 1;

  Dims stored = geometry.each(&WindowAxis::input);
  int64_t pixelStride = geometry.inputPixelStride;
  if (geometry.readsPadding()) {
    for (int axis = 0; axis < rank; ++axis) {
      stored[axis] = axes[axis].span(axes[axis].output);
    }
    pixelStride = geometry.planarInput ? 1 : geometry.inputChannels;
    pixelBytes_ = pixelStride * elementBytes_;
    paddedWidth_ = stored.back();
    paddedLines_ = stored.slice(0, rank - 1);
    paddedLines_.insert(0, geometry.images * planesPerImage);
    padded_ = context.scratch<std::byte>(
        checkedMultiply(elementCount(paddedLines_), checkedMultiply(paddedWidth_, pixelBytes_)));
  }
  Dims strides = denseStrides(stored);
  for (int64_t& stride : strides) {
    stride *= pixelStride;
  }
  const int64_t planeSize = strides[0] * stored[0];
  const int64_t channelStride = geometry.planarInput ? planeSize : 1;
  groupStride_ = geometry.inputChannels / geometry.groups * channelStride;
  listSegments(strides, channelStride);

  planeDims_ = {geometry.images};
  planeStrides_ = {planeSize * planesPerImage};
  for (int axis = 0; axis < rank - 2; ++axis) {
    planeDims_.pushBack(axes[axis].output);
    planeStrides_.pushBack(strides[axis] * axes[axis].stride);
  }
  matrix_.rowStride = pixelStride * geometry.width().stride;
  matrix_.rowsPerLine = std::max<int64_t>(geometry.width().output, 1);
  matrix_.lineStride = strides[rank - 2] * geometry.height().stride;
  if (matrix_.lineStride == matrix_.rowsPerLine * matrix_.rowStride) {
    matrix_.rowsPerLine = INT64_MAX;  // Rows are evenly spaced throughout.
  }
  planeRows_ = geometry.height().output * geometry.width().output;

  // Where lines stay evenly spaced from one image to the next, a batch is one product.
  if (rank == 2 && planeStrides_[0] == matrix_.lineStride * geometry.height().output) {
    planeRows_ *= geometry.images;
    planeDims_[0] = 1;
  }
}

/// The depth is ordered [tap][channel], or for a planar input [channel][tap].
void Patches::listSegments(const Dims& strides, int64_t channelStride) {
  Dims sizes = geometry_.each(&WindowAxis::kernel);
  Dims steps = strides;
  for (int axis = 0; axis < steps.size(); ++axis) {
    steps[axis] *= geometry_.axes[axis].dilation;
  }
  const int channelAxis = geometry_.planarInput ? 0 : sizes.size();
  sizes.insert(channelAxis, geometry_.inputChannels / geometry_.groups);
  steps.insert(channelAxis, channelStride);

  int64_t length = 1;
  int apart = sizes.size();
  for (; apart > 0 && (sizes[apart - 1] == 1 || steps[apart - 1] == length); --apart) {
    length *= sizes[apart - 1];
  }
  // For a microkernel, starting a short segment costs more than looking up each of its steps. Bytes
  // are gathered first, so theirs may be of any length.
  const int64_t leastSegment = elementBytes_ > 1 ? 8 : 1;
  matrix_.segmentLength = 1;
  if (length >= leastSegment || apart == 0) {
    matrix_.segmentLength = length;
    sizes = sizes.slice(0, apart);
    steps = steps.slice(0, apart);
  }
  matrix_.segmentCount = elementCount(sizes);
  Dims index(sizes.size(), 0);
  for (int64_t segment = 0; segment < matrix_.segmentCount; ++segment) {
    segmentOffsets_.push_back(offsetOf(index, steps));
    advance(index, sizes);
  }
}

void Patches::padLine(const std::byte* input, int64_t line, std::byte filler,
                      std::byte* target) const {
  std::byte* const end = target + paddedWidth_ * pixelBytes_;
  int64_t sourceLine = 0;
  int64_t linesBelow = 1;
  for (int axis = geometry_.axes.size() - 2; axis >= 0; --axis) {
    const int64_t position = line % paddedLines_[axis + 1] - geometry_.axes[axis].padBefore;
    if (position < 0 || position >= geometry_.axes[axis].input) {
      std::fill(target, end, filler);
      return;
    }
    line /= paddedLines_[axis + 1];
    sourceLine += position * linesBelow;
    linesBelow *= geometry_.axes[axis].input;
  }
  const WindowAxis& width = geometry_.width();
  const int64_t stride = geometry_.inputPixelStride * elementBytes_;
  const std::byte* source = input + (sourceLine + line * linesBelow) * width.input * stride;
  const int64_t before = std::min(width.padBefore, paddedWidth_);
  const int64_t pixels = std::min(width.input, paddedWidth_ - before);
  target = std::fill_n(target, before * pixelBytes_, filler);
  if (stride == pixelBytes_) {
    target = std::copy_n(source, pixels * pixelBytes_, target);
  } else {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      target = std::copy_n(source + pixel * stride, pixelBytes_, target);
    }
  }
  std::fill(target, end, filler);
}

const std::byte* Patches::prepare(const RunContext& run, const std::byte* input,
                                  uint8_t filler) const {
  if (paddedLines_.empty()) {
    return input;
  }
  std::byte* padded = run.scratch(padded_);
  const int64_t lineBytes = paddedWidth_ * pixelBytes_;
  const int64_t lines = elementCount(paddedLines_);

  // An item covers all the planes of an image, so that each core pads the rows that it will read.
  const int64_t planes = geometry_.planarInput ? geometry_.inputChannels : 1;
  const int64_t planeLines = elementCount(paddedLines_, 1, paddedLines_.size());
  const Loop loop{.count = lines / std::max<int64_t>(planes, 1),
                  .bytesPerItem = 2 * static_cast<double>(lineBytes * planes)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t item = begin; item < end; ++item) {
      for (int64_t plane = 0; plane < planes; ++plane) {
        const int64_t line = (item / planeLines * planes + plane) * planeLines + item % planeLines;
        padLine(input, line, std::byte{filler}, padded + line * lineBytes);
      }
    }
  });
  return padded;
}

kernels::ProductShape Patches::shape() const {
  return {.rows = planeRows_,
          .depth = geometry_.depth(),
          .segmentLength = matrix_.segmentLength,
          .evenRows = matrix_.rowsPerLine == INT64_MAX};
}

kernels::LeftMatrix Patches::matrix(const std::byte* data, int64_t plane, int64_t group) const {
  const int64_t planeOffset = plane > 0 ? offsetOf(unflatten(plane, planeDims_), planeStrides_) : 0;
  kernels::LeftMatrix matrix = matrix_;
  matrix.data = data + (planeOffset + group * groupStride_) * elementBytes_;
  matrix.segmentOffsets = matrix.segmentCount == 1 ? nullptr : segmentOffsets_.data();
  return matrix;
}

}  // namespace linnet::cpu
