#include "backend/cpu/product/patches.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace linnet::cpu {

Patches::Patches(Context& context, const ConvGeometry& geometry)
    : geometry_(geometry), pixelSize_(geometry.planarInput ? 1 : geometry.inputChannels) {
  const WindowAxes& axes = geometry.axes;
  const int rank = axes.size();
  const int64_t planesPerImage = geometry.planarInput ? geometry.inputChannels : 1;

  Dims stored = geometry.each(&WindowAxis::input);
  int64_t pixelStride = geometry.inputPixelStride;
  if (geometry.readsPadding()) {
    for (int axis = 0; axis < rank; ++axis) {
      stored[axis] = axes[axis].span(axes[axis].output);
    }
    pixelStride = pixelSize_;
    paddedWidth_ = stored.back();
    paddedLines_ = stored.slice(0, rank - 1);
    paddedLines_.insert(0, geometry.images * planesPerImage);
    padded_ = context.scratch<float>(
        checkedMultiply(elementCount(paddedLines_), checkedMultiply(paddedWidth_, pixelSize_)));
  }
  Dims strides = denseStrides(stored);
  for (int64_t& stride : strides) {
    stride *= pixelStride;
  }
  const int64_t planeSize = strides[0] * stored[0];
  const int64_t channelStride = geometry.planarInput ? planeSize : 1;
  groupStride_ = geometry.inputChannels / geometry.groups * channelStride;
  listRuns(strides, channelStride);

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
void Patches::listRuns(const Dims& strides, int64_t channelStride) {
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
  // Starting a short run costs more than looking up each of its steps.
  constexpr int64_t kLeastRun = 8;
  matrix_.runLength = 1;
  if (length >= kLeastRun || apart == 0) {
    matrix_.runLength = length;
    sizes = sizes.slice(0, apart);
    steps = steps.slice(0, apart);
  }
  matrix_.runCount = elementCount(sizes);
  Dims index(sizes.size(), 0);
  for (int64_t run = 0; run < matrix_.runCount; ++run) {
    runOffsets_.push_back(offsetOf(index, steps));
    advance(index, sizes);
  }
}

void Patches::padLine(const float* input, int64_t line, float* target) const {
  float* const end = target + paddedWidth_ * pixelSize_;
  int64_t sourceLine = 0;
  int64_t linesBelow = 1;
  for (int axis = geometry_.axes.size() - 2; axis >= 0; --axis) {
    const int64_t position = line % paddedLines_[axis + 1] - geometry_.axes[axis].padBefore;
    if (position < 0 || position >= geometry_.axes[axis].input) {
      std::fill(target, end, 0.0F);
      return;
    }
    line /= paddedLines_[axis + 1];
    sourceLine += position * linesBelow;
    linesBelow *= geometry_.axes[axis].input;
  }
  const WindowAxis& width = geometry_.width();
  const int64_t stride = geometry_.inputPixelStride;
  const float* source = input + (sourceLine + line * linesBelow) * width.input * stride;
  const int64_t before = std::min(width.padBefore, paddedWidth_);
  const int64_t pixels = std::min(width.input, paddedWidth_ - before);
  target = std::fill_n(target, before * pixelSize_, 0.0F);
  if (stride == pixelSize_) {
    target = std::copy_n(source, pixels * pixelSize_, target);
  } else {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      target = std::copy_n(source + pixel * stride, pixelSize_, target);
    }
  }
  std::fill(target, end, 0.0F);
}

const float* Patches::prepare(const RunContext& run, const float* input) const {
  if (paddedLines_.empty()) {
    return input;
  }
  float* padded = run.scratch(padded_);
  const int64_t lineSize = paddedWidth_ * pixelSize_;
  const int64_t lines = elementCount(paddedLines_);

  // An item covers all the planes of an image, so that each core pads the rows that it will read.
  const int64_t planes = geometry_.planarInput ? geometry_.inputChannels : 1;
  const int64_t planeLines = elementCount(paddedLines_, 1, paddedLines_.size());
  const Loop loop{.count = lines / std::max<int64_t>(planes, 1),
                  .bytesPerItem = 2.0 * sizeof(float) * static_cast<double>(lineSize * planes)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t item = begin; item < end; ++item) {
      for (int64_t plane = 0; plane < planes; ++plane) {
        const int64_t line = (item / planeLines * planes + plane) * planeLines + item % planeLines;
        padLine(input, line, padded + line * lineSize);
      }
    }
  });
  return padded;
}

kernels::GemmInput Patches::matrix(const float* data, int64_t plane, int64_t group) const {
  kernels::GemmInput matrix = matrix_;
  matrix.data = data + group * groupStride_;
  if (plane > 0) {
    matrix.data += offsetOf(unflatten(plane, planeDims_), planeStrides_);
  }
  matrix.runOffsets = matrix.runCount == 1 ? nullptr : runOffsets_.data();
  return matrix;
}

}  // namespace linnet::cpu
