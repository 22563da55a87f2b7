/// Staging copies a box of a float tensor into scratch memory, with the padding that lies around
/// the tensor, and with only every so many pixels along each axis. Kernels whose vectors run along
/// the pixels then need no mask for the padding, and no shuffle for a stride.
#pragma once

#include <array>

#include "backend/cpu/kernels/kernels.h"
#include "base/aligned_bytes.h"
#include "base/arithmetic.h"

namespace linnet::cpu {

/// Rounds up to an odd number of cache lines. Arrays that lie so far apart in scratch memory do not
/// fall into the same cache sets.
inline int64_t staggeredBytes(int64_t bytes) {
  constexpr int64_t kLineBytes = kAlignment;
  return (ceilDivide(bytes, kLineBytes) | 1) * kLineBytes;
}

/// The box has `count` pixels that lie `step` apart, from `first`. Those outside the tensor's
/// `size` are padding. Strides count floats.
struct StagedAxis {
  int64_t size = 1;
  int64_t stride = 0;
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 1;
  int64_t targetStride = 0;
};

struct StagedBox {
  const float* tensor = nullptr;
  int64_t tensorSize = 0;
  int64_t offset = 0;  ///< Of the pixel that is at 0 along every axis.
  float padding = 0;

  /// Planes, depth, height and width. The target has them in that order, and its columns together.
  std::array<StagedAxis, 4> axes{};
};

/// It may write anything between the rows, and up to the end of the last row's last vector.
void stageBox(const kernels::Kernels& kernels, const StagedBox& box, float* target);

}  // namespace linnet::cpu
