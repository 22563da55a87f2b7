// A reduction is a chain of stages, each of which reduces one group of neighbouring axes, taken as
// a single axis. A long axis is cut into segments, whose results the next stage combines. That
// gives threads work when there are few results, and keeps rounding errors small. The cuts depend
// on the shape alone, so the result is the same on any number of threads.
#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "backend/cpu/ops/line_loop.h"
#include "ops/reduce/reduce.h"

namespace linnet::cpu {
namespace {

using kernels::Reduction;

/// The kernels leave out the reductions of integers that models hardly use.
bool needsScalarLoop(DataType type, Reduction reduction) {
  return !kFloatTypes.contains(type) && reduction != Reduction::kSum &&
         reduction != Reduction::kMinimum && reduction != Reduction::kMaximum;
}

template <typename T>
void reduceIntegers(DataType type, Reduction reduction, const void* input, void* output,
                    const kernels::Lines& lines) {
  using Bits = std::make_unsigned_t<T>;
  const auto fold = [=](Bits identity, const auto& combine) {
    const int64_t pitch = lines.stride == 1 ? lines.length : 1;
    for (int64_t line = 0; line < lines.count; ++line) {
      const Bits* values = static_cast<const Bits*>(input) + line * pitch;
      Bits total = identity;
      for (int64_t offset = 0; offset != lines.length * lines.stride; offset += lines.stride) {
        total = combine(total, values[offset]);
      }
      static_cast<Bits*>(output)[line] = total;
    }
  };
  if (reduction == Reduction::kProduct) {
    fold(1, [](Bits total, Bits value) { return total * value; });
  } else if (reduction == Reduction::kSumOfSquares) {
    fold(0, [](Bits total, Bits value) { return total + value * value; });
  } else {
    fold(0, [hasSign = type != kUInt64](Bits total, Bits value) {
      return total + (hasSign ? std::min<Bits>(value, -value) : value);
    });
  }
}

/// Over short rows, an integer division takes longer than all the rest. For a sum of up to 48 bits,
/// a reciprocal that is slightly too large gives the same quotient.
class MeanOfSum {
 public:
  explicit MeanOfSum(int64_t count)
      : count_(count), reciprocal_((1 + 0x1p-51) / static_cast<double>(count)) {}

  template <typename T>
  T operator()(T sum) const {
    if constexpr (std::is_same_v<T, int64_t>) {
      constexpr uint64_t kLargestSum = uint64_t{1} << 48;
      if (static_cast<uint64_t>(sum) + kLargestSum <= 2 * kLargestSum) [[likely]] {
        return static_cast<T>(static_cast<double>(sum) * reciprocal_);
      }
    }
    return sum / static_cast<T>(count_);
  }

 private:
  int64_t count_;
  double reciprocal_;
};

template <typename T>
void divideTyped(void* results, int64_t count, int64_t divisor) {
  T* sums = static_cast<T*>(results);
  std::transform(sums, sums + count, sums, MeanOfSum(divisor));
}

/// One plain pass, which is done sooner than those that would widen, transpose, add and divide.
template <typename T>
void averageShortRows(const void* input, void* output, int64_t length, int64_t begin, int64_t end) {
  const MeanOfSum mean(length);
  const T* value = static_cast<const T*>(input) + begin * length;
  for (int64_t row = begin; row < end; ++row) {
    uint64_t sum = *value++;
    for (int64_t left = length - 1; left > 0; --left) {
      sum += *value++;
    }
    static_cast<T*>(output)[row] = static_cast<T>(mean(static_cast<int64_t>(sum)));
  }
}

/// Empty unless the mean is of signed integers, along short rows.
Task planShortRowMeans(Context& context) {
  const Operand& input = context.input(0);
  const AxisVector<bool> reduced =
      reducedAxes(context.integers(1), input.rank(), context.attributes());
  int64_t length = 1;
  for (int axis = input.rank() - 1; axis >= 0 && (reduced[axis] || input.dims[axis] == 1); --axis) {
    length *= input.dims[axis];
  }
  const int64_t rows = context.output(0).count();
  const int64_t longest = input.type == kInt32 ? 32 : 16;  // Vectors won from there on Zen 5.
  if (!kIndexTypes.contains(input.type) || length > longest || rows * length != input.count()) {
    return {};
  }
  context.describe("short rows", static_cast<double>(input.count()));
  const Loop loop{.count = rows, .flopsPerItem = kScalarStepCost * static_cast<double>(length + 2)};
  const auto average = input.type == kInt32 ? averageShortRows<int32_t> : averageShortRows<int64_t>;
  return [=](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int /*worker*/) {
      average(run.input(0), run.output(0), length, begin, end);
    });
  };
}

void convertIntegers(const RunContext& run, const kernels::Kernels& kernels, int64_t count,
                     DataType sourceType, const std::byte* source, DataType targetType,
                     std::byte* target) {
  run.parallelFor({.count = count, .grain = 64, .bytesPerItem = 12},
                  [&](int64_t begin, int64_t end, int /*worker*/) {
                    kernels.elementwise.convert({.inputs = {{source + begin * sizeOf(sourceType)}},
                                                 .output = target + begin * sizeOf(targetType),
                                                 .rows = 1,
                                                 .columns = end - begin,
                                                 .type = sourceType},
                                                targetType);
                  });
}

/// Turns [outer, length, inner] into [outer, segments, inner].
struct ReduceStage {
  LineLoop loop;
  int ways;
  Reduction reduction;
  decltype(kernels::ReduceKernels::reduce) kernel;
  Scratch<std::byte> results;  ///< Unused in the last stage.
};

/// Appends the stages that reduce one axis, and leaves `reduction` as what later ones must do.
void appendStages(Context& context, DataType type, AxisSplit split, Reduction& reduction,
                  std::vector<ReduceStage>& stages) {
  constexpr int64_t kSegmentElements = 8192;
  constexpr int64_t kShortestSegment = 64;
  const int64_t longest = std::max(kShortestSegment, kSegmentElements / split.inner);
  // A row shorter than this is sooner transposed. Wide elements take longer to move.
  const int64_t shortestRow = split.elementBytes == 8 ? 8 : 28;
  const auto scalarKernel = type == kInt32 ? reduceIntegers<int32_t> : reduceIntegers<int64_t>;
  do {
    const bool scalar = needsScalarLoop(type, reduction);
    // A matrix of 2, 4 or 8 columns is one row to the kernel, which keeps them apart in its lanes.
    const bool interleaved = type == kFloat32 && split.inner <= 8 &&
                             context.kernels().lanes % split.inner == 0 &&
                             split.length * split.inner >= shortestRow;
    const int64_t ways = interleaved ? split.inner : 1;
    const LineLoop loop(context,
                        {split.outer, split.length * ways, split.inner / ways, split.elementBytes},
                        {.results = ways,
                         .resultBytes = split.elementBytes,
                         .elementCost = scalar ? kScalarStepCost : kVectorStepCost,
                         .longestTurnedRow = scalar ? 0 : shortestRow - 1,
                         .segmentLength = std::min(longest, split.length) * ways});
    split.length = ceilDivide(split.length, longest);
    const int64_t results = split.outer * split.length * split.inner;
    const bool last = results == context.output(0).count();
    stages.push_back({loop, static_cast<int>(ways), reduction,
                      scalar ? scalarKernel : context.kernels().reduce.reduce,
                      context.scratch<std::byte>(last ? 0 : byteSize(type, results))});
    if (reduction == Reduction::kSumOfSquares || reduction == Reduction::kSumOfMagnitudes) {
      reduction = Reduction::kSum;
    }
  } while (split.length > 1);
}

/// From the innermost group of reduced axes outwards. Axes of size 1 join either kind of group.
std::vector<ReduceStage> reduceStages(Context& context, DataType type, Reduction reduction) {
  const Dims& dims = context.input(0).dims;
  const AxisVector<bool> reduced =
      reducedAxes(context.integers(1), dims.size(), context.attributes());
  std::vector<ReduceStage> stages;
  int64_t inner = 1;
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    int64_t length = 1;
    for (; axis >= 0 && (reduced[axis] || dims[axis] == 1); --axis) {
      length *= dims[axis];
    }
    if (length > 1) {
      appendStages(context, type, {elementCount(dims, 0, axis + 1), length, inner, sizeOf(type)},
                   reduction, stages);
    }
    inner *= axis >= 0 ? dims[axis] : 1;
  }
  // Even with nothing to add up, each value has its square or its magnitude.
  if (reduction == Reduction::kSumOfSquares || reduction == Reduction::kSumOfMagnitudes) {
    appendStages(context, type, {1, 1, inner, sizeOf(type)}, reduction, stages);
  }
  return stages;
}

/// The result of reducing nothing. Integers take the nearest value that they have.
Task planEmptyReduction(Context& context, Reduction reduction, bool averages) {
  using Limits = std::numeric_limits<double>;
  const DataType type = context.output(0).type;
  double value = averages ? Limits::quiet_NaN() : 0;
  if (reduction == Reduction::kProduct) {
    value = 1;
  } else if (reduction == Reduction::kMinimum) {
    value = Limits::infinity();
  } else if (reduction == Reduction::kMaximum && type != kBool) {
    value = -Limits::infinity();
  }
  return [type, value, count = context.output(0).count()](const RunContext& run) {
    CancelPoll(run.workers()).forEach(count, [&](int64_t index) {
      writeReal(type, run.output(0), index, value);
    });
  };
}

Task planReductionOf(Context& context, Reduction reduction, bool averages) {
  const Operand& input = context.input(0);
  if (input.count() == 0) {
    return planEmptyReduction(context, reduction, averages);
  }
  if (Task task = averages ? planShortRowMeans(context) : Task()) {
    return task;
  }
  // The sum of narrow integers may overflow where their mean does not.
  const bool widens = averages && input.type == kInt32;
  DataType type = widens ? kInt64 : input.type;
  type = type == kBool ? kUInt8 : type;
  std::vector<ReduceStage> stages = reduceStages(context, type, reduction);
  if (stages.empty()) {
    context.makeView(0, 0);
    return {};
  }
  context.describe(stages.front().loop.form(), static_cast<double>(input.count()));
  const int64_t divisor = input.count() / context.output(0).count();
  const auto divide = averages ? dispatchType<float, double, int64_t, uint64_t>(
                                     type, []<typename T>(T) { return &divideTyped<T>; })
                               : nullptr;
  const int64_t inputs = input.count();
  const int64_t outputs = context.output(0).count();
  const auto wide = context.scratch<std::byte>(widens ? byteSize(type, inputs + outputs) : 0);
  return [=, stages = std::move(stages), &tables = context.kernels()](const RunContext& run) {
    const std::byte* from = run.input(0);
    std::byte* output = run.output(0);
    if (widens) {
      convertIntegers(run, tables, inputs, kInt32, from, type, run.scratch(wide));
      from = run.scratch(wide);
      output = run.scratch(wide) + byteSize(type, inputs);
    }
    for (const ReduceStage& stage : stages) {
      const bool last = &stage == &stages.back();
      std::byte* to = last ? output : run.scratch(stage.results);
      stage.loop.run(run, from, to,
                     [&](const void* values, void* results, kernels::Lines lines, int /*worker*/,
                         CancelPoll& /*poll*/) {
                       lines.ways = stage.ways;
                       stage.kernel(type, stage.reduction, values, results, lines);
                       if (last && averages) {
                         divide(results, lines.count * lines.ways, divisor);
                       }
                     });
      from = to;
    }
    if (widens) {
      convertIntegers(run, tables, outputs, type, output, kInt32, run.output(0));
    }
  };
}

template <Reduction kReduction, bool kAverages = false>
Task planReduction(Context& context) {
  return planReductionOf(context, kReduction, kAverages);
}

}  // namespace

void addReductions(CreatorRegistry& registry) {
  constexpr TypeSet kSummed{kFloat32, kFloat64, kInt32, kInt64, kUInt64};
  constexpr TypeSet kRanked = kSummed | TypeSet{kBool, kInt8, kUInt8};
  registry.add("ReduceSum", {.plan = planReduction<Reduction::kSum>, .types = kSummed});
  registry.add("ReduceProd", {.plan = planReduction<Reduction::kProduct>, .types = kSummed});
  registry.add("ReduceL1", {.plan = planReduction<Reduction::kSumOfMagnitudes>, .types = kSummed});
  registry.add("ReduceSumSquare",
               {.plan = planReduction<Reduction::kSumOfSquares>, .types = kSummed});
  registry.add("ReduceMin", {.plan = planReduction<Reduction::kMinimum>, .types = kRanked});
  registry.add("ReduceMax", {.plan = planReduction<Reduction::kMaximum>, .types = kRanked});
  registry.add("ReduceMean", {.plan = planReduction<Reduction::kSum, true>, .types = kSummed});
}

}  // namespace linnet::cpu
