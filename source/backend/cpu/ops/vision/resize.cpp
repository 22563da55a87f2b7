/// Resize in any layout. The nearest mode copies spans of bytes, and the others interpolate along
/// one axis at a time.

#include <cmath>
#include <cstring>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/copy.h"
#include "backend/cpu/ops/vision/resize_taps.h"

namespace linnet::cpu {
namespace {

using ResizeGeometry = AxisVector<ResizeAxis>;

/// `last` is the innermost axis that changes.
Task planNearestResize(Context& context, const ResizeOptions& options,
                       const ResizeGeometry& geometry, int last) {
  const Operand& input = context.input(0);
  const Dims strides = denseStrides(input.dims);
  std::vector<std::vector<int64_t>> offsets;
  CancelPoll planning = context.cancelPoll();
  for (int axis = 0; axis <= last; ++axis) {
    offsets.push_back(
        nearestOffsets(options, geometry[axis], strides[axis] * sizeOf(input.type), planning));
  }
  const int64_t spanBytes = strides[last] * sizeOf(input.type);
  const int64_t lineBytes = spanBytes * geometry[last].outputSize;
  const Dims lines = context.output(0).dims.slice(0, last);
  const Loop loop{.count = elementCount(lines), .bytesPerItem = 2 * static_cast<double>(lineBytes)};
  context.describe("nearest");
  return [=, offsets = std::move(offsets), &copy = context.kernels().copy](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      CancelPoll poll(run.workers());
      Dims index = unflatten(begin, lines);
      int64_t previous = -1;
      for (int64_t line = begin; line < end; ++line, advance(index, lines)) {
        int64_t offset = 0;
        for (int axis = 0; axis < last; ++axis) {
          offset += offsets[axis][index[axis]];
        }
        std::byte* target = run.output(0) + line * lineBytes;
        if (std::exchange(previous, offset) == offset) {
          std::memcpy(target, target - lineBytes, lineBytes);
        } else {
          poll.forEachStretch(std::ssize(offsets[last]), [&](int64_t from, int64_t to) {
            copy.gather(run.input(0) + offset, &offsets[last][from], to - from, spanBytes,
                        target + from * spanBytes);
          });
        }
      }
    });
  };
}

/// Interpolates the middle axis of [outer, size, inner].
class AxisInterpolation {
 public:
  AxisInterpolation(const ResizeOptions& options, const ResizeAxis& resized, const Dims& dims,
                    int axis, CancelPoll& poll)
      : outer_(elementCount(dims, 0, axis)),
        inner_(elementCount(dims, axis + 1, dims.size())),
        inputSize_(resized.inputSize),
        table_(interpolationTaps(options, resized, inner_, poll)) {
    // A PointBlend takes whole lines, so a very long one could be neither shared nor cancelled.
    constexpr int64_t kMostPointTaps = int64_t{1} << 21;
    if (inner_ == 1 && inputSize_ <= INT32_MAX && std::ssize(table_.offsets) <= kMostPointTaps) {
      arrangeForPoints();
    }
  }

  void run(const RunContext& run, const kernels::ResampleKernels& resample, const float* source,
           float* target) const;

 private:
  void arrangeForPoints();

  int64_t outer_;
  int64_t inner_;
  int64_t inputSize_;
  TapTable table_;

  /// The tables of a PointBlend, for the last axis.
  std::vector<int32_t> pointOffsets_;
  std::vector<float> pointWeights_;
};

void AxisInterpolation::arrangeForPoints() {
  const int64_t positions = table_.positions();
  int64_t most = 0;
  for (int64_t position = 0; position < positions; ++position) {
    most = std::max(most, table_.firstTaps[position + 1] - table_.firstTaps[position]);
  }
  for (int64_t tap = 0; tap < most; ++tap) {
    for (int64_t position = 0; position < positions; ++position) {
      const int64_t wanted = table_.firstTaps[position] + tap;
      const int64_t entry = std::min(wanted, table_.firstTaps[position + 1] - 1);
      pointOffsets_.push_back(static_cast<int32_t>(table_.offsets[entry]));
      pointWeights_.push_back(entry == wanted ? table_.weights[entry] : 0);
    }
  }
}

void AxisInterpolation::run(const RunContext& run, const kernels::ResampleKernels& resample,
                            const float* source, float* target) const {
  const int64_t positions = table_.positions();
  const auto taps = static_cast<double>(table_.offsets.size());
  if (!pointOffsets_.empty()) {
    const kernels::PointBlend blend{pointOffsets_.data(), pointWeights_.data(),
                                    std::ssize(pointOffsets_) / positions, positions};
    run.parallelFor(
        {.count = outer_, .flopsPerItem = 16 * taps}, [&](int64_t begin, int64_t end, int) {
          for (int64_t line = begin; line < end; ++line) {
            resample.blendPoints(blend, source + line * inputSize_, target + line * positions);
          }
        });
    return;
  }
  const double reads = taps / static_cast<double>(positions) * static_cast<double>(inner_);
  const Loop loop{.count = outer_ * positions,
                  .flopsPerItem = 2 * reads + 64,
                  .bytesPerItem = sizeof(float) * reads};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    while (begin < end) {
      const int64_t first = begin % positions;
      kernels::Blend blend = table_.blendOf(first, std::min(positions, first + end - begin));
      blend.source = source + begin / positions * inputSize_ * inner_;
      blend.length = blend.targetStride = inner_;
      blend.target = target + begin * inner_;
      resample.blend(blend);
      begin += blend.positions;
    }
  });
}

/// Axes that shrink come first and those that grow last, so the tensors in between are small. Inner
/// axes, whose spans are short, are taken when they are smallest.
Dims interpolationOrder(const ResizeGeometry& geometry) {
  Dims order;
  int shrinking = 0;
  for (int axis = 0; axis < geometry.size(); ++axis) {
    if (geometry[axis].changes()) {
      order.insert(shrinking, axis);
      shrinking += geometry[axis].outputSize < geometry[axis].inputSize ? 1 : 0;
    }
  }
  return order;
}

Task planInterpolation(Context& context, const ResizeOptions& options,
                       const ResizeGeometry& geometry) {
  const DataType type = context.input(0).type;
  const bool converts = type != kFloat32;
  const int64_t inputCount = context.input(0).count();
  const int64_t outputCount = context.output(0).count();

  std::vector<AxisInterpolation> steps;
  CancelPoll planning = context.cancelPoll();
  Dims dims = context.input(0).dims;
  int64_t largest = converts ? std::max(inputCount, outputCount) : 0;
  for (const int64_t axis : interpolationOrder(geometry)) {
    largest = std::max(largest, steps.empty() ? 0 : elementCount(dims));
    steps.emplace_back(options, geometry[axis], dims, static_cast<int>(axis), planning);
    dims[axis] = geometry[axis].outputSize;
  }
  const std::array buffers{context.scratch<float>(largest),
                           context.scratch<float>(converts || steps.size() > 2 ? largest : 0)};
  context.describe(options.mode == ResizeOptions::Mode::kCubic ? "cubic" : "linear");
  return
      [=, steps = std::move(steps), &resample = context.kernels().resample](const RunContext& run) {
        CancelPoll poll(run.workers());
        const auto* source = run.input<float>(0);
        if (converts) {
          float* widened = run.scratch(buffers[1]);
          poll.forEach(inputCount, [&](int64_t index) {
            widened[index] = static_cast<float>(readReal(type, run.input(0), index));
          });
          source = widened;
        }
        for (size_t step = 0; step < steps.size(); ++step) {
          float* target = converts || step + 1 < steps.size() ? run.scratch(buffers[step % 2])
                                                              : run.output<float>(0);
          steps[step].run(run, resample, source, target);
          source = target;
        }
        poll.forEach(converts ? outputCount : 0, [&](int64_t index) {
          writeReal(type, run.output(0), index,
                    kFloatTypes.contains(type) ? source[index] : std::nearbyint(source[index]));
        });
      };
}

/// Follows `resize` by writing the extrapolation value wherever a crop leaves the input.
Task withExtrapolation(Task resize, const Operand& output, const ResizeOptions& options,
                       const ResizeGeometry& geometry) {
  std::vector<std::vector<int64_t>> outside;
  for (const ResizeAxis& axis : geometry) {
    outside.push_back(extrapolatedPositions(options, axis));
  }
  return [=, resize = std::move(resize)](const RunContext& run) {
    resize(run);
    CancelPoll poll(run.workers());
    for (int axis = 0; axis < output.rank(); ++axis) {
      const int64_t inner = elementCount(output.dims, axis + 1, output.rank());
      const int64_t outer = elementCount(output.dims, 0, axis);
      for (const int64_t position : outside[axis]) {
        poll.forEach(outer * inner, [&](int64_t index) {
          const int64_t element =
              (index / inner * output.dims[axis] + position) * inner + index % inner;
          writeReal(output.type, run.output(0), element, options.extrapolationValue);
        });
      }
    }
  };
}

Task planResize(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  const ResizeOptions options(context.attributes());
  const ResizeGeometry geometry =
      resizeGeometry(context.attributes(), context.input(0).dims, context.reals(1),
                     context.reals(2), context.integers(3));
  int last = geometry.size() - 1;
  while (last >= 0 && !geometry[last].changes()) {
    --last;
  }
  if (last < 0) {
    context.makeView(0, 0);
    return {};
  }
  Task task = options.mode == ResizeOptions::Mode::kNearest
                  ? planNearestResize(context, options, geometry, last)
                  : planInterpolation(context, options, geometry);
  if (options.mapping == ResizeOptions::Mapping::kCropAndResize) {
    return withExtrapolation(std::move(task), context.output(0), options, geometry);
  }
  return task;
}

}  // namespace

void addResize(CreatorRegistry& registry) {
  registry.add("Resize", {.plan = planResize});
}

}  // namespace linnet::cpu
