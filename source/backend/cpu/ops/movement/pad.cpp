#include "ops/movement/pad.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/strided_copy.h"
#include "ops/integer_lists.h"

namespace linnet::cpu {
namespace {

/// Plans the copies that fill the borders of a padded tensor.
///
/// The input is first copied to its place in the output. That filled box then grows to the whole
/// output, one axis at a time. Each border is copied from the constant, or from what is filled
/// already, including the borders of earlier axes, so corners need no treatment of their own.
class PadBorders {
 public:
  PadBorders(const Context& context, const CopyRegion& interior)
      : context_(context), filled_(interior) {}

  /// Adds `before` and `after` positions to an axis.
  void extend(PadMode mode, int axis, int64_t before, int64_t after) {
    const int64_t size = filled_.sizes[axis];
    if (mode == PadMode::kConstant || mode == PadMode::kEdge || size == 1) {
      add(mode, axis, -before, before, 0, 0);
      add(mode, axis, before + size, after, before + size - 1, 0);
      return;
    }
    int64_t period = size;
    if (mode == PadMode::kReflect) {
      period = 2 * (size - 1);
      const int64_t front = std::min(before, size - 1);
      const int64_t back = std::min(after, size - 1);
      add(mode, axis, -front, front, front, -1);
      add(mode, axis, front + size, back, front + size - 2, -1);
      before -= front;
      after -= back;
    }
    // From here on the axis is periodic, so each copy can double it.
    while (before > 0 || after > 0) {
      const int64_t filled = filled_.sizes[axis];
      const int64_t shift = filled / period * period;
      const int64_t front = std::min(before, shift);
      const int64_t back = std::min(after, shift);
      add(mode, axis, -front, front, shift - front, 1);
      add(mode, axis, front + filled, back, front + filled - shift, 1);
      before -= front;
      after -= back;
    }
  }

  std::vector<StridedCopy> take() { return std::move(copies_); }

 private:
  /// Fills `count` positions from `first` with those from `source` on, `step` apart. Positions
  /// count from the start of what is filled.
  void add(PadMode mode, int axis, int64_t first, int64_t count, int64_t source, int64_t step) {
    if (count == 0) {
      return;
    }
    const int64_t stride = filled_.targetStrides[axis];
    CopyRegion border = filled_;
    border.sizes[axis] = count;
    border.targetOffset += first * stride;
    if (mode == PadMode::kConstant) {
      border.sourceStrides = Dims(border.sizes.size(), 0);
      border.sourceOffset = 0;
    } else {
      border.sourceStrides = filled_.targetStrides;
      border.sourceStrides[axis] *= step;
      border.sourceOffset = filled_.targetOffset + source * stride;
    }
    copies_.emplace_back(context_.kernels(), sizeOf(context_.output(0).type), border);
    filled_.sizes[axis] += count;
    filled_.targetOffset = std::min(filled_.targetOffset, border.targetOffset);
  }

  const Context& context_;
  CopyRegion filled_;
  std::vector<StridedCopy> copies_;
};

/// Plans an output that holds the input shifted by `shifts`, which crop where they are negative.
Task planShifted(Context& context, PadMode mode, const Dims& shifts) {
  const Dims& input = context.input(0).dims;
  const Operand& output = context.output(0);
  if (output.count() == 0) {
    return {};
  }
  CopyRegion interior = readRegion(output.dims, denseStrides(input));
  Dims before = shifts;
  for (int axis = 0; axis < input.size(); ++axis) {
    const int64_t cropped = -std::clamp<int64_t>(shifts[axis], -input[axis], 0);
    before[axis] = std::clamp<int64_t>(shifts[axis], 0, output.dims[axis]);
    interior.sizes[axis] = std::min(input[axis] - cropped, output.dims[axis] - before[axis]);
    interior.sourceOffset += cropped * interior.sourceStrides[axis];
    interior.targetOffset += before[axis] * interior.targetStrides[axis];
  }
  if (interior.sizes == output.dims) {
    return planRegion(context, interior);
  }
  PadBorders borders(context, interior);
  for (int axis = input.size() - 1; axis >= 0; --axis) {
    borders.extend(mode, axis, before[axis],
                   output.dims[axis] - before[axis] - interior.sizes[axis]);
  }
  const bool hasValue = context.hasInput(2) && context.input(2).count() > 0;
  return [inside = StridedCopy(context.kernels(), sizeOf(output.type), interior),
          borders = borders.take(), mode, hasValue](const RunContext& run) {
    static constexpr uint64_t kZero = 0;
    const void* value = hasValue ? run.input<void>(2) : &kZero;
    inside.run(run.input(0), run.output(0), run.workers());
    for (const StridedCopy& border : borders) {
      border.run(mode == PadMode::kConstant ? value : run.output(0), run.output(0), run.workers());
    }
  };
}

Task planPad(Context& context) {
  const int rank = context.input(0).rank();
  const Integers amounts = context.integers(1);
  const Dims axes =
      normalizeAxes(context.hasInput(3) ? context.integers(3) : firstAxes(rank), rank);
  Dims shifts(rank, 0);
  for (int entry = 0; entry < axes.size(); ++entry) {
    shifts[axes[entry]] = amounts[entry];
  }
  return planShifted(context, padModeOf(context.attributes()), shifts);
}

Task planCenterCropPad(Context& context) {
  Dims shifts = context.output(0).dims;
  for (int axis = 0; axis < shifts.size(); ++axis) {
    shifts[axis] = (shifts[axis] - context.input(0).dims[axis]) / 2;
  }
  return planShifted(context, PadMode::kConstant, shifts);
}

}  // namespace

void addPads(CreatorRegistry& registry) {
  registry.add("Pad", {.plan = planPad});
  registry.add("CenterCropPad", {.plan = planCenterCropPad});
}

}  // namespace linnet::cpu
