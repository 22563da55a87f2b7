#include "ops/movement/pad.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/strided_copy.h"
#include "base/arithmetic.h"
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

/// Pads in two passes. The first takes a *band* of the input at a time: a few positions of one
/// axis, and all of the axes after it. It fills the borders of those inner axes at once, while
/// their lines are still in this core's cache. The second fills the remaining borders, which are
/// long.
class PadTask {
 public:
  PadTask(const Context& context, PadMode mode, const CopyRegion& interior, const Dims& before);

  void operator()(const RunContext& run) const;

 private:
  struct Band {
    StridedCopy inside;
    std::vector<StridedCopy> borders;
  };

  void chooseBands();

  bool isConstant_;
  bool hasValue_;
  int64_t elementBytes_;
  CopyRegion interior_;
  int axis_ = 0;  ///< The one that is cut into bands.
  int64_t bandLength_ = 1;
  Dims bandCounts_;
  Loop loop_;
  std::vector<Band> bands_;  ///< A whole one, and then the last if that is shorter.
  std::vector<StridedCopy> outerBorders_;
};

PadTask::PadTask(const Context& context, PadMode mode, const CopyRegion& interior,
                 const Dims& before)
    : isConstant_(mode == PadMode::kConstant),
      hasValue_(context.hasInput(2) && context.input(2).count() > 0),
      elementBytes_(sizeOf(context.output(0).type)),
      interior_(interior) {
  chooseBands();
  const Dims& output = context.output(0).dims;
  const auto bordersOf = [&](const CopyRegion& filled, int firstAxis, int endAxis) {
    PadBorders borders(context, filled);
    for (int axis = endAxis - 1; axis >= firstAxis; --axis) {
      borders.extend(mode, axis, before[axis], output[axis] - before[axis] - interior.sizes[axis]);
    }
    return borders.take();
  };

  CopyRegion band = interior;
  std::fill_n(band.sizes.begin(), axis_, 1);
  for (const int64_t length : {bandLength_, interior.sizes[axis_] % bandLength_}) {
    if (length > 0) {
      band.sizes[axis_] = length;
      bands_.push_back({StridedCopy(context.kernels(), elementBytes_, band),
                        bordersOf(band, axis_ + 1, output.size())});
    }
  }

  CopyRegion allBands = interior;
  for (int axis = axis_ + 1; axis < output.size(); ++axis) {
    allBands.sizes[axis] = output[axis];
    allBands.targetOffset -= before[axis] * interior.targetStrides[axis];
  }
  outerBorders_ = bordersOf(allBands, 0, axis_ + 1);
}

void PadTask::chooseBands() {
  // Large enough to repay the calls of its copies, and well within any second-level cache.
  constexpr int64_t kBandBytes = 64 << 10;
  while (interior_.targetStrides[axis_] * elementBytes_ > kBandBytes) {
    ++axis_;
  }
  const int64_t stepBytes = interior_.targetStrides[axis_] * elementBytes_;
  bandLength_ = std::clamp<int64_t>(interior_.sizes[axis_], 1, kBandBytes / stepBytes);
  bandCounts_ = interior_.sizes.slice(0, axis_);
  bandCounts_.pushBack(ceilDivide(interior_.sizes[axis_], bandLength_));
  loop_ = {.count = elementCount(bandCounts_),
           .bytesPerItem = 2 * static_cast<double>(bandLength_ * stepBytes)};
}

void PadTask::operator()(const RunContext& run) const {
  static constexpr uint64_t kZero = 0;
  const void* value = hasValue_ ? run.input<void>(2) : &kZero;
  run.parallelFor(loop_, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t item = begin; item < end; ++item) {
      Dims start = unflatten(item, bandCounts_);
      const Band& band = start.back() + 1 < bandCounts_.back() ? bands_.front() : bands_.back();
      start.back() *= bandLength_;
      const std::byte* source =
          run.input(0) + offsetOf(start, interior_.sourceStrides) * elementBytes_;
      std::byte* target = run.output(0) + offsetOf(start, interior_.targetStrides) * elementBytes_;
      band.inside.run(source, target);
      for (const StridedCopy& border : band.borders) {
        border.run(isConstant_ ? value : target, target);
      }
    }
  });
  for (const StridedCopy& border : outerBorders_) {
    border.run(isConstant_ ? value : run.output(0), run.output(0), run.workers());
  }
}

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
  return [task = std::make_shared<const PadTask>(context, mode, interior, before)](
             const RunContext& run) { (*task)(run); };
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
