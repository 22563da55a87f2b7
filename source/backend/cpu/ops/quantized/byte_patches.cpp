#include "backend/cpu/ops/quantized/byte_patches.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace linnet::cpu {

BytePatches::BytePatches(const kernels::Kernels& kernels, int64_t rows, int64_t depth)
    : kernels_(&kernels.quantized),
      rows_(rows),
      depth_(depth),
      pixelBytes_(depth),
      tapBytes_(depth) {}

BytePatches::BytePatches(const kernels::Kernels& kernels, const ConvGeometry& geometry)
    : kernels_(&kernels.quantized),
      rows_(geometry.images * geometry.total(&WindowAxis::output)),
      depth_(geometry.depth()),
      pixelBytes_(geometry.inputChannels),
      tapBytes_(geometry.inputChannels / geometry.groups),
      isMatrix_(geometry.total(&WindowAxis::kernel) == 1 && !geometry.readsPadding() &&
                geometry.each(&WindowAxis::input) == geometry.each(&WindowAxis::output)),
      height_(geometry.height()),
      width_(geometry.width()),
      innerBegin_(ceilDivide(width_.padBefore, width_.stride)),
      innerEnd_(floorDivide(width_.input + width_.padBefore - width_.extent(), width_.stride) + 1) {
}

void BytePatches::gather(const uint8_t* input, uint8_t padding, int64_t begin, int64_t end,
                         uint8_t* target, int64_t targetStride) const {
  if (isMatrix_) {
    kernels_->copyRows(input + begin * pixelBytes_, pixelBytes_, end - begin, depth_, target,
                       targetStride);
    return;
  }
  const int64_t lineBytes = width_.input * pixelBytes_;
  int64_t x = begin % width_.output;
  for (int64_t line = begin / width_.output; begin < end; ++line, x = 0) {
    const int64_t count = std::min(width_.output - x, end - begin);
    const uint8_t* image = input + line / height_.output * height_.input * lineBytes;
    const int64_t top = height_.start(line % height_.output);
    for (int64_t tap = 0; tap < height_.kernel; ++tap) {
      const int64_t y = top + tap * height_.dilation;
      gatherWindowRow(y >= 0 && y < height_.input ? image + y * lineBytes : nullptr, padding, x,
                      x + count, target + tap * width_.kernel * tapBytes_, targetStride);
    }
    begin += count;
    target += count * targetStride;
  }
}

void BytePatches::gatherWindowRow(const uint8_t* line, uint8_t padding, int64_t begin, int64_t end,
                                  uint8_t* target, int64_t targetStride) const {
  // Neighbouring taps are one run if nothing lies between them.
  const bool joined = width_.dilation == 1 && tapBytes_ == pixelBytes_;
  const auto copyTaps = [&](int64_t x, int64_t count, WindowAxis::Taps taps) {
    const int64_t together = joined ? taps.end - taps.begin : 1;
    for (int64_t tap = taps.begin; tap < taps.end; tap += together) {
      kernels_->copyRows(line + (width_.start(x) + tap * width_.dilation) * pixelBytes_,
                         width_.stride * pixelBytes_, count, together * tapBytes_,
                         target + (x - begin) * targetStride + tap * tapBytes_, targetStride);
    }
  };
  for (int64_t x = begin; x < end;) {
    if (line != nullptr && x >= innerBegin_ && x < innerEnd_) {
      const int64_t count = std::min(innerEnd_, end) - x;
      copyTaps(x, count, {0, width_.kernel});
      x += count;
      continue;
    }
    std::fill_n(target + (x - begin) * targetStride, width_.kernel * tapBytes_, padding);
    if (line != nullptr) {
      copyTaps(x, 1, width_.tapsInside(x));
    }
    ++x;
  }
}

}  // namespace linnet::cpu
