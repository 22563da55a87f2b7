// A reduction is a chain of stages, each of which reduces one group of neighbouring axes, taken as
// a single axis. A long axis is cut into segments, whose results the next stage combines. That
// gives threads work when there are few results, and keeps rounding errors small. The cuts depend
// on the shape alone, so the result is the same on any number of threads.
#include <limits>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/axis_split.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"
#include "ops/reduce/reduce.h"

namespace linnet::cpu {
namespace {

using kernels::Reduction;

template <typename T, typename Combine>
void foldColumns(const T* input, T* output, const kernels::Columns& shape) {
  const auto [length, stride, columns] = shape;
  for (int64_t column = 0; column < columns; ++column) {
    T result = input[column];
    for (int64_t position = 1; position < length; ++position) {
      result = Combine()(result, input[position * stride + column]);
    }
    output[column] = result;
  }
}

/// What differs by element type.
struct Reducer {
  /// Writes a value for each column.
  void (*reduce)(const Reducer& reducer, const std::byte* input, std::byte* output,
                 const kernels::Columns& shape);
  void (*divide)(std::byte* values, int64_t count, int64_t divisor);

  const kernels::ReduceKernels* table;
  Reduction reduction;
};

template <typename T>
void reduceTyped(const Reducer& reducer, const std::byte* inputBytes, std::byte* outputBytes,
                 const kernels::Columns& shape) {
  const T* input = reinterpret_cast<const T*>(inputBytes);
  T* output = reinterpret_cast<T*>(outputBytes);
  if constexpr (std::is_same_v<T, float>) {
    if (shape.stride == 1) {
      reducer.table->reduceRows(input, output, 1, shape.length, reducer.reduction);
    } else {
      reducer.table->reduceColumns(input, output, shape, reducer.reduction);
    }
  } else {
    switch (reducer.reduction) {
      case Reduction::kSum:
        return foldColumns<T, scalar::Add>(input, output, shape);
      case Reduction::kProduct:
        return foldColumns<T, scalar::Multiply>(input, output, shape);
      case Reduction::kMinimum:
        return foldColumns<T, scalar::Minimum>(input, output, shape);
      case Reduction::kMaximum:
        return foldColumns<T, scalar::Maximum>(input, output, shape);
    }
  }
}

template <typename T>
void divideTyped(std::byte* bytes, int64_t count, int64_t divisor) {
  T* values = reinterpret_cast<T*>(bytes);
  for (int64_t index = 0; index < count; ++index) {
    values[index] = scalar::Divide()(values[index], static_cast<T>(divisor));
  }
}

/// Turns [outer, length, inner] into [outer, segments, inner].
struct ReduceStage {
  AxisSplit split;
  int64_t segmentLength = 1;
  int64_t segments = 1;
  int64_t divisor = 1;
  Scratch<std::byte> results{};  ///< Unused in the last stage.
};

void appendStages(AxisSplit split, std::vector<ReduceStage>& stages) {
  constexpr int64_t kSegmentElements = 8192;
  constexpr int64_t kShortestSegment = 64;
  const int64_t longest = std::max(kShortestSegment, kSegmentElements / split.inner);
  do {
    const int64_t segments = ceilDivide(split.length, longest);
    stages.push_back({split, std::min(longest, split.length), segments});
    split.length = segments;
  } while (split.length > 1);
}

/// From the innermost group of reduced axes outwards. Axes of size 1 join either kind of group.
std::vector<ReduceStage> reduceStages(const Dims& dims, const AxisVector<bool>& reduced) {
  std::vector<ReduceStage> stages;
  int64_t inner = 1;
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    int64_t length = 1;
    for (; axis >= 0 && (reduced[axis] || dims[axis] == 1); --axis) {
      length *= dims[axis];
    }
    if (length > 1) {
      appendStages({elementCount(dims, 0, axis + 1), length, inner}, stages);
    }
    inner *= axis >= 0 ? dims[axis] : 1;
  }
  return stages;
}

void runStage(const Reducer& reducer, const ReduceStage& stage, DataType type,
              const std::byte* input, std::byte* output, Workers& workers) {
  const int64_t bytes = sizeOf(type);
  const AxisSplit& whole = stage.split;
  const AxisSplit pieces{whole.outer * stage.segments, stage.segmentLength, whole.inner, bytes};
  const Loop loop = pieces.blocks(type == kFloat32 ? kVectorStepCost : kScalarStepCost, 1);
  workers.parallelFor(loop, [&](int64_t begin, int64_t end, int /*worker*/) {
    if (type == kFloat32 && whole.inner == 1 && stage.segments == 1) {
      reducer.table->reduceRows(reinterpret_cast<const float*>(input) + begin * whole.length,
                                reinterpret_cast<float*>(output) + begin, end - begin, whole.length,
                                reducer.reduction);
      reducer.divide(output + begin * bytes, stage.divisor > 1 ? end - begin : 0, stage.divisor);
      return;
    }
    for (int64_t item = begin; item < end; ++item) {
      AxisSplit::Block block = pieces.block(item);
      const int64_t piece = block.reducedOffset / whole.inner;
      const int64_t first = piece % stage.segments * stage.segmentLength;
      const int64_t row = piece / stage.segments * whole.length + first;
      block.shape.length = std::min(stage.segmentLength, whole.length - first);
      std::byte* results = output + block.reducedOffset * bytes;
      reducer.reduce(reducer,
                     input + (row * whole.inner + block.reducedOffset % whole.inner) * bytes,
                     results, block.shape);
      reducer.divide(results, stage.divisor > 1 ? block.shape.columns : 0, stage.divisor);
    }
  });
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
  const DataType type = input.type;
  if (input.count() == 0) {
    return planEmptyReduction(context, reduction, averages);
  }
  std::vector<ReduceStage> stages = reduceStages(
      input.dims, reducedAxes(context.integers(1), input.rank(), context.attributes()));
  if (stages.empty()) {
    context.makeView(0, 0);
    return {};
  }
  for (ReduceStage& stage : std::span(stages).first(stages.size() - 1)) {
    stage.results = context.scratch<std::byte>(
        byteSize(type, stage.split.outer * stage.segments * stage.split.inner));
  }
  stages.back().divisor = averages ? input.count() / context.output(0).count() : 1;
  context.describe(stages.front().split.inner == 1 ? "rows" : "columns",
                   static_cast<double>(input.count()));
  const Reducer reducer =
      dispatchType<float, double, int8_t, uint8_t, int32_t, uint32_t, int64_t, uint64_t>(
          type == kBool ? kUInt8 : type, [&]<typename T>(T) {
            return Reducer{reduceTyped<T>, divideTyped<T>, &context.kernels().reduce, reduction};
          });
  return [reducer, stages, type](const RunContext& run) {
    const std::byte* from = run.input(0);
    for (const ReduceStage& stage : stages) {
      std::byte* to = &stage == &stages.back() ? run.output(0) : run.scratch(stage.results);
      runStage(reducer, stage, type, from, to, run.workers());
      from = to;
    }
  };
}

template <Reduction kReduction, bool kAverages = false>
Task planReduction(Context& context) {
  return planReductionOf(context, kReduction, kAverages);
}

}  // namespace

void addReductions(CreatorRegistry& registry) {
  constexpr TypeSet kWide{kFloat32, kFloat64, kInt64, kUInt64};
  constexpr TypeSet kAny = kWide | TypeSet{kBool, kInt8, kUInt8, kInt32, kUInt32};
  registry.add("ReduceSum", {.plan = planReduction<Reduction::kSum>, .types = kAny});
  registry.add("ReduceProd", {.plan = planReduction<Reduction::kProduct>, .types = kAny});
  registry.add("ReduceMin", {.plan = planReduction<Reduction::kMinimum>, .types = kAny});
  registry.add("ReduceMax", {.plan = planReduction<Reduction::kMaximum>, .types = kAny});
  // Narrow integers are widened first, as their sum may overflow where their mean does not.
  registry.add("ReduceMean", {.plan = planReduction<Reduction::kSum, true>, .types = kWide});
}

}  // namespace linnet::cpu
