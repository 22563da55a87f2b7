#include "backend/cpu/ops/conv/planar_boxes.h"

#include <algorithm>

#include "backend/cpu/kernels/planar_product.h"
#include "backend/cpu/ops/movement/strided_copy.h"
#include "base/arithmetic.h"
#include "ops/conv/conv_transpose.h"

namespace linnet::cpu {
namespace {

using kernels::PlanarProduct;

constexpr int64_t kCacheLineFloats = 16;

}  // namespace

PlanarBoxes::PlanarBoxes(const Context& context, const PlanarFilter& filter)
    : kernels(&context.kernels()),
      input(context.input(0), filter.attributes.flag("planar_input")),
      output(context.output(0), filter.attributes.flag("planar_output")),
      groups(filter.groups()),
      groupInputs(filter.groupInputs()),
      groupOutputs(filter.groupOutputs()) {
  const Dims kernel = filter.kernel();
  const WindowAxes windows =
      filter.transposed ? transposedAxes(filter.attributes, input.sizes, kernel)
                        : Window(filter.attributes, kernel.size()).resolve(input.sizes, kernel);
  for (int axis = 0; axis < windows.size(); ++axis) {
    const PhasedAxis& phased = axes.emplace_back(windows[axis], filter.transposed);
    inputPhases.pushBack(std::min(phased.inputStep, windows[axis].extent()));
    outputPhases.pushBack(std::ssize(phased.taps));
    positions.pushBack(ceilDivide(output.sizes[axis], outputPhases.back()));
  }
  chooseSizes(context);
}

int64_t PlanarBoxes::pixelsFor(const Dims& sizes) const {
  int64_t pixels = 1;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    pixels += (sizes[axis] - 1) * planeStrides[axis];
  }
  return roundUp(pixels, int64_t{PlanarProduct::kVectors} * kernels->lanes);
}

void PlanarBoxes::chooseSizes(const Context& context) {
  // With the channels last, a box takes whole cache lines of them.
  if (input.channelStride == 1 || output.channelStride == 1) {
    boxGroups = std::min(ceilDivide(kCacheLineFloats, std::min(groupInputs, groupOutputs)), groups);
  }
  // Results that go straight to the output need no room in the cache.
  const bool streams = positions.size() == 1 && output.strides[0] == 1 && outputPhases[0] == 1;
  const int64_t resultPlanes =
      streams ? std::min(groupOutputs, kStreamedPlanes) : elementCount(outputPhases) * groupOutputs;
  const int64_t planes = boxGroups * (elementCount(inputPhases) * groupInputs + resultPlanes);
  const int64_t mostPositions = context.settings().level2CacheBytes / 8 / sizeOf(kFloat32) / planes;

  // Axes are halved from the outermost. A box stays long beside its halo, and beside the kernel's
  // tile, to which it is rounded up.
  constexpr int64_t kLeastPositions = 256;
  constexpr int64_t kPositionsPerHalo = 4;
  const int rank = positions.size();
  boxSizes = positions;
  counts = Dims(rank + 2, 1);
  counts[0] = context.input(0).dims[0];
  counts.back() = ceilDivide(groups, boxGroups);
  const int64_t leastItems = context.workerCount() > 1 ? 4 * context.workerCount() : 1;
  if (streams && groups == 1) {
    outputParts =
        std::clamp<int64_t>(groupOutputs / (4 * kStreamedPlanes), 1, context.workerCount());
  }
  const auto isTooLarge = [&] {
    const int64_t count = elementCount(boxSizes);
    const int64_t items = elementCount(counts) * outputParts;
    // A line's halo is a few pixels, so a short box costs less than one that overflows the cache.
    const bool overflows = rank == 1 && count >= kLeastPositions / 2 && count > 2 * mostPositions;
    return items < context.workerCount() || overflows ||
           (count >= 2 * kLeastPositions &&
            (count > mostPositions || (items < leastItems && outputParts < context.workerCount())));
  };
  Dims padded;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t grain = axis + 1 == rank ? int64_t{PlanarProduct::kVectors} * kernels->lanes : 1;
    while (boxSizes[axis] >= 2 * std::max(kPositionsPerHalo * axes[axis].halo, grain) &&
           isTooLarge()) {
      boxSizes[axis] = roundUp(ceilDivide(boxSizes[axis], int64_t{2}), grain);
      counts[axis + 1] = ceilDivide(positions[axis], boxSizes[axis]);
    }
    padded.pushBack(boxSizes[axis] + axes[axis].halo);
  }

  planeStrides = denseStrides(padded);
  if (rank == 2) {
    evenOutLines(context.workerCount());
    padded[0] = boxSizes[0] + axes[0].halo;
  }
  planeSize = staggeredPlane(elementCount(padded));
}

/// A box of a few short lines may leave much of its last tile empty, so nearby heights are tried.
void PlanarBoxes::evenOutLines(int64_t workers) {
  const int64_t lines = positions[0];
  const auto pixelsOf = [&](int64_t height) { return pixelsFor({height, boxSizes[1]}); };
  const auto timeOf = [&](int64_t height) {
    const int64_t boxes = ceilDivide(lines, height);
    return workers > 1 ? ceilDivide(boxes, workers) * pixelsOf(height)
                       : (boxes - 1) * pixelsOf(height) + pixelsOf(lines - (boxes - 1) * height);
  };
  constexpr int64_t kMostTries = 8;
  const int64_t tallest = std::min({boxSizes[0] + kMostTries, 2 * boxSizes[0], lines});
  for (int64_t height = boxSizes[0] + 1; height <= tallest; ++height) {
    if (timeOf(height) < timeOf(boxSizes[0])) {
      boxSizes[0] = height;
    }
  }
  counts[1] = ceilDivide(lines, boxSizes[0]);
}

PlanarBoxes::Box PlanarBoxes::at(int64_t index) const {
  const Dims place = unflatten(index, counts);
  const int64_t firstGroup = place.back() * boxGroups;
  Box box{place[0], firstGroup, std::min(boxGroups, groups - firstGroup), boxSizes, boxSizes};
  for (int axis = 0; axis < boxSizes.size(); ++axis) {
    box.first[axis] = place[axis + 1] * boxSizes[axis];
    box.sizes[axis] = std::min(boxSizes[axis], positions[axis] - box.first[axis]);
  }
  return box;
}

bool PlanarBoxes::matchInput() const {
  for (int axis = 0; axis < boxSizes.size(); ++axis) {
    const bool isWhole = axes[axis].shift == 0 && boxSizes[axis] == positions[axis];
    if (axes[axis].inputStep > 1 || (axis > 0 && !isWhole)) {
      return false;
    }
  }
  return planeStrides == input.strides;
}

const float* PlanarBoxes::unstaged(const float* tensor, const Box& box) const {
  const int64_t first = (box.first[0] - axes[0].shift) * planeStrides[0];
  int64_t end = first + pixelsFor(box.sizes);
  for (int axis = 0; axis < box.sizes.size(); ++axis) {
    end += axes[axis].halo * planeStrides[axis];
  }
  if (first < 0 || end > elementCount(input.sizes)) {
    return nullptr;
  }
  return tensor + box.image * input.imageStride + first +
         box.firstGroup * groupInputs * input.channelStride;
}

void PlanarBoxes::stage(const float* tensor, const Box& box, float* planes) const {
  const int rank = box.sizes.size();
  const int64_t channels = box.groups * groupInputs;
  StagedBox staged{
      .tensor = tensor,
      .tensorSize = counts[0] * input.imageStride,
      .offset = box.image * input.imageStride + box.firstGroup * groupInputs * input.channelStride};
  staged.axes[0] = {.size = channels,
                    .stride = input.channelStride,
                    .count = channels,
                    .targetStride = planeSize};
  Dims phase(rank, 0);
  do {
    for (int axis = 0; axis < rank; ++axis) {
      const PhasedAxis& along = axes[axis];
      staged.axes[staged.axes.size() - rank + axis] = {
          .size = input.sizes[axis],
          .stride = input.strides[axis],
          .first = box.first[axis] * along.inputStep + phase[axis] - along.shift,
          .step = along.inputStep,
          .count = box.sizes[axis] + along.halo,
          .targetStride = planeStrides[axis]};
    }
    stageBox(*kernels, staged, planes);
    planes += boxGroups * groupInputs * planeSize;
  } while (advance(phase, inputPhases));
}

int64_t PlanarBoxes::outputOffset(const Box& box) const {
  int64_t offset =
      box.image * output.imageStride + box.firstGroup * groupOutputs * output.channelStride;
  for (int axis = 0; axis < box.first.size(); ++axis) {
    offset += box.first[axis] * outputPhases[axis] * output.strides[axis];
  }
  return offset;
}

/// The phases of the last axis are interleaved in one copy, and the others take a copy each.
void PlanarBoxes::copyOut(const float* results, int64_t resultSize, const Box& box,
                          float* tensor) const {
  const int last = box.sizes.size() - 1;
  const int64_t ways = outputPhases[last];
  const int64_t phaseSize = boxGroups * groupOutputs * resultSize;
  const Dims outerPhases = outputPhases.slice(0, last);
  Dims phase(last, 0);
  do {
    CopyRegion region{
        .sizes = {box.groups * groupOutputs},
        .sourceStrides = {resultSize},
        .targetStrides = {output.channelStride},
        .targetOffset = outputOffset(box) + offsetOf(phase, output.strides.slice(0, last))};
    for (int axis = 0; axis <= last; ++axis) {
      const int64_t step = outputPhases[axis];
      const int64_t first = box.first[axis] * step + (axis < last ? phase[axis] : 0);
      const int64_t rest = output.sizes[axis] - first;
      region.sizes.pushBack(
          std::min(axis < last ? ceilDivide(rest, step) : rest / step, box.sizes[axis]));
      region.sourceStrides.pushBack(planeStrides[axis]);
      region.targetStrides.pushBack(step * output.strides[axis]);
    }
    region.sizes.pushBack(ways);
    region.sourceStrides.pushBack(phaseSize);
    region.targetStrides.pushBack(output.strides[last]);
    StridedCopy(*kernels, sizeof(float), region).run(results, tensor);

    // The last position of a line may have only some of its phases.
    if (const int64_t whole = region.sizes[last + 1]; whole < box.sizes[last]) {
      region.sizes[last + 1] = 1;
      region.sizes.back() = output.sizes[last] % ways;
      region.sourceOffset += whole;
      region.targetOffset += whole * ways * output.strides[last];
      StridedCopy(*kernels, sizeof(float), region).run(results, tensor);
    }
    results += ways * phaseSize;
  } while (advance(phase, outerPhases));
}

}  // namespace linnet::cpu
