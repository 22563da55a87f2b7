#include "backend/cpu/ops/conv/staging.h"

#include <algorithm>

#include "backend/cpu/kernels/planar_window.h"
#include "backend/cpu/kernels/window.h"
#include "backend/cpu/ops/movement/strided_copy.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// For a tensor that lies in planes. It pads as it copies.
void stageByRows(const kernels::Kernels& kernels, const StagedBox& box, float* target) {
  const auto& [planes, depth, height, width] = box.axes;
  kernels::PlaneCopy copy{.tensor = box.tensor,
                          .tensorSize = box.tensorSize,
                          .width = width.size,
                          .padding = box.padding,
                          .firstRow = height.first,
                          .rowStep = height.step,
                          .rows = height.count,
                          .firstColumn = width.first,
                          .columnStep = width.step,
                          .columns = (width.count + kernels.lanes - 1) & -kernels.lanes,
                          .targetStride = height.targetStride};
  for (int64_t plane = 0; plane < planes.count; ++plane) {
    for (int64_t slice = 0; slice < depth.count; ++slice) {
      const int64_t z = depth.first + slice * depth.step;
      const bool isInside = z >= 0 && z < depth.size;
      copy.planeOffset = isInside ? box.offset + plane * planes.stride + z * depth.stride : 0;
      copy.height = isInside ? height.size : 0;
      copy.target = target + plane * planes.targetStride + slice * depth.targetStride;
      kernels.window.planar.copy(copy);
    }
  }
}

/// For any layout. It pads first, and then copies what lies inside the tensor.
void stageByRegion(const kernels::Kernels& kernels, const StagedBox& box, float* target) {
  CopyRegion region{{}, {}, {}, box.offset};
  bool hasPadding = false;
  int64_t span = 1;
  for (const StagedAxis& axis : box.axes) {
    const int64_t begin = std::clamp<int64_t>(ceilDivide(-axis.first, axis.step), 0, axis.count);
    const int64_t end =
        std::clamp(ceilDivide(axis.size - axis.first, axis.step), begin, axis.count);
    hasPadding = hasPadding || end - begin < axis.count;
    span += (axis.count - 1) * axis.targetStride;
    region.sizes.pushBack(end - begin);
    region.sourceStrides.pushBack(axis.step * axis.stride);
    region.targetStrides.pushBack(axis.targetStride);
    region.sourceOffset += end > begin ? (axis.first + begin * axis.step) * axis.stride : 0;
    region.targetOffset += begin * axis.targetStride;
  }
  if (hasPadding) {
    std::fill_n(target, span, box.padding);
  }
  StridedCopy(kernels, sizeof(float), region).run(box.tensor, target);
}

}  // namespace

void stageBox(const kernels::Kernels& kernels, const StagedBox& box, float* target) {
  const StagedAxis& width = box.axes.back();
  if (width.stride == 1 && width.count >= kernels.lanes) {
    stageByRows(kernels, box, target);
  } else {
    stageByRegion(kernels, box, target);
  }
}

}  // namespace linnet::cpu
