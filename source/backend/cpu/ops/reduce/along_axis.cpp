// The operators that work along one axis: softmaxes, running totals and positions of extremes.
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/axis_split.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"

namespace linnet::cpu {
namespace {

/// A Task that calls `body(run, block, poll)` for each block of columns.
template <typename Body>
Task planColumnBlocks(const AxisSplit& split, double elementCost, int64_t accesses, Body body) {
  return [=, loop = split.blocks(elementCost, accesses)](const RunContext& run) {
    forEachItem(run, loop, [&](int64_t item, int /*worker*/, CancelPoll& poll) {
      body(run, split.block(item), poll);
    });
  };
}

/// A row of this length takes well under a millisecond. A longer one is done in parts, between
/// which a cancellation can be seen.
constexpr int64_t kLongestWholeRow = int64_t{1} << 16;

void softmaxOfDoubles(const double* input, double* output, const kernels::Columns& shape,
                      bool logarithmic, CancelPoll& poll) {
  for (int64_t column = 0; column < shape.columns; ++column) {
    const auto forEachOffset = [&](const auto& body) {
      poll.forEach(shape.length, [&](int64_t row) { body(row * shape.stride + column); });
    };
    double peak = input[column];
    forEachOffset([&](int64_t offset) { peak = std::max(peak, input[offset]); });
    double total = 0;
    forEachOffset([&](int64_t offset) { total += std::exp(input[offset] - peak); });
    forEachOffset([&](int64_t offset) {
      const double shifted = input[offset] - peak;
      output[offset] = logarithmic ? shifted - std::log(total) : std::exp(shifted) / total;
    });
  }
}

/// `kernel` takes the input, the output, their shape and a CancelPoll.
template <typename T, typename Kernel>
Task planSoftmaxBlocks(const AxisSplit& split, Kernel kernel) {
  return planColumnBlocks(
      split, kVectorMathCost, 2,
      [kernel](const RunContext& run, const AxisSplit::Block& block, CancelPoll& poll) {
        kernel(run.input<T>(0) + block.offset, run.output<T>(0) + block.offset, block.shape, poll);
      });
}

Task planSoftmax(Context& context) {
  const Operand& operand = context.input(0);
  const AxisSplit split = AxisSplit::at(operand, context.attributes().integer("axis", -1));
  const bool logarithmic = context.node().op == "LogSoftmax";
  const kernels::ReduceKernels& table = context.kernels().reduce;
  context.allowInPlace(0, 0);
  context.describe(split.inner == 1 ? "rows" : "columns", 5 * static_cast<double>(operand.count()));
  if (operand.type == kFloat64) {
    return planSoftmaxBlocks<double>(split, [=](auto* input, auto* output, auto shape, auto& poll) {
      softmaxOfDoubles(input, output, shape, logarithmic, poll);
    });
  }
  if (split.inner != 1) {
    return planSoftmaxBlocks<float>(
        split, [=, &table](auto* input, auto* output, auto shape, auto& poll) {
          table.softmaxColumns(input, output, shape, logarithmic, progressOf(poll));
        });
  }
  if (split.length > kLongestWholeRow) {
    return planSoftmaxBlocks<float>(
        split, [=, &table](auto* input, auto* output, auto shape, auto& poll) {
          table.softmaxLongRow(input, output, shape.length, logarithmic, progressOf(poll));
        });
  }
  return [split, kernel = logarithmic ? table.logSoftmax : table.softmax](const RunContext& run) {
    run.parallelFor(split.blocks(kVectorMathCost, 2),
                    [&](int64_t begin, int64_t end, int /*worker*/) {
                      const int64_t offset = begin * split.length;
                      kernel(run.input<float>(0) + offset, run.output<float>(0) + offset,
                             end - begin, split.length);
                    });
  };
}

struct ScanOrder {
  bool exclusive;
  bool reverse;
};

template <typename T>
struct RunningSum : scalar::Add {
  static constexpr T kStart = 0;
};

template <typename T>
struct RunningProduct : scalar::Multiply {
  static constexpr T kStart = 1;
};

/// The total is a double, as each step along a long axis adds less than a float32 could hold.
struct RunningLogSumExp {
  static constexpr double kStart = -std::numeric_limits<double>::infinity();

  double operator()(double total, double next) const {
    const double peak = scalar::Maximum()(total, next);
    return std::isfinite(peak) ? peak + std::log1p(std::exp(-std::abs(total - next))) : peak;
  }
};

template <typename T, typename Running>
void scanColumns(const std::byte* input, std::byte* output, const kernels::Columns& shape,
                 ScanOrder order, CancelPoll& poll) {
  const int64_t length = shape.length;
  const int64_t stride = shape.stride;
  const int64_t columns = shape.columns;
  using Total = std::remove_const_t<decltype(Running::kStart)>;
  std::array<Total, AxisSplit::kBlockColumns> totals;
  std::fill_n(totals.begin(), columns, Running::kStart);
  poll.forEach(length, [&](int64_t seen) {
    const int64_t offset = (order.reverse ? length - 1 - seen : seen) * stride;
    for (int64_t column = 0; column < columns; ++column) {
      const Total before = totals[column];
      totals[column] = Running()(before, Total{reinterpret_cast<const T*>(input)[offset + column]});
      reinterpret_cast<T*>(output)[offset + column] =
          static_cast<T>(order.exclusive ? before : totals[column]);
    }
  });
}

using ColumnScan = void (*)(const std::byte*, std::byte*, const kernels::Columns&, ScanOrder,
                            CancelPoll&);

Task planScan(Context& context, int64_t axis, ColumnScan scan, double elementCost) {
  const AxisSplit split = AxisSplit::at(context.input(0), axis);
  const ScanOrder order{context.attributes().flag("exclusive"),
                        context.attributes().flag("reverse")};
  context.allowInPlace(0, 0);
  return planColumnBlocks(
      split, elementCost, 2,
      [=](const RunContext& run, const AxisSplit::Block& block, CancelPoll& poll) {
        const int64_t offset = block.offset * split.elementBytes;
        scan(run.input(0) + offset, run.output(0) + offset, block.shape, order, poll);
      });
}

Task planCumulative(Context& context) {
  // Sums and products that wrap round have the same bits with or without a sign.
  const DataType type = context.input(0).type;
  const ColumnScan scan =
      dispatchType<float, double, uint64_t>(type == kInt64 ? kUInt64 : type, [&]<typename T>(T) {
        return context.node().op == "CumSum" ? &scanColumns<T, RunningSum<T>>
                                             : &scanColumns<T, RunningProduct<T>>;
      });
  return planScan(context, context.integers(1).front(), scan, kScalarStepCost);
}

Task planLogCumSumExp(Context& context) {
  const ColumnScan scan = dispatchType<float, double>(
      context.input(0).type, []<typename T>(T) { return &scanColumns<T, RunningLogSumExp>; });
  return planScan(context, context.attributes().integer("axis", 0), scan, kScalarMathCost);
}

/// Of equal values the first met wins, so the walk is backwards when the last is wanted. A NaN
/// beats every number, as in NumPy.
template <typename T, bool kLargest>
void findExtremes(const std::byte* bytes, int64_t* positions, const kernels::Columns& shape,
                  bool backwards, CancelPoll& poll) {
  const auto beats = [](T value, T best) {
    return !(kLargest ? value <= best : value >= best) && !scalar::isNan(best);
  };
  const T* input = reinterpret_cast<const T*>(bytes);
  const int64_t length = shape.length;
  const int64_t stride = shape.stride;
  const int64_t columns = shape.columns;
  const int64_t step = backwards ? -1 : 1;
  const int64_t first = backwards ? length - 1 : 0;
  std::array<T, AxisSplit::kBlockColumns> best;
  std::copy_n(input + first * stride, columns, best.begin());
  std::fill_n(positions, columns, first);
  poll.forEach(length - 1, [=, &best](int64_t seen) {
    const int64_t position = first + (seen + 1) * step;
    const T* row = input + position * stride;
    for (int64_t column = 0; column < columns; ++column) {
      if (beats(row[column], best[column])) {
        best[column] = row[column];
        positions[column] = position;
      }
    }
  });
}

Task planArgExtreme(Context& context) {
  const Operand& input = context.input(0);
  const AxisSplit split = AxisSplit::at(input, context.attributes().integer("axis", 0));
  const bool backwards = context.attributes().flag("select_last_index");
  const auto find = dispatchType<float, double, int64_t, uint64_t>(input.type, [&]<typename T>(T) {
    return context.node().op == "ArgMax" ? &findExtremes<T, true> : &findExtremes<T, false>;
  });
  return planColumnBlocks(
      split, kScalarStepCost, 1,
      [=](const RunContext& run, const AxisSplit::Block& block, CancelPoll& poll) {
        find(run.input(0) + block.offset * split.elementBytes,
             run.output<int64_t>(0) + block.reducedOffset, block.shape, backwards, poll);
      });
}

}  // namespace

void addOperatorsAlongAxis(CreatorRegistry& registry) {
  for (const char* op : {"LogSoftmax", "Softmax"}) {
    registry.add(op, {.plan = planSoftmax, .types = {kFloat32, kFloat64}});
  }
  registry.add("LogCumSumExp", {.plan = planLogCumSumExp, .types = {kFloat32, kFloat64}});
  for (const char* op : {"CumProd", "CumSum"}) {
    registry.add(op, {.plan = planCumulative, .types = {kFloat32, kFloat64, kInt64, kUInt64}});
  }
  for (const char* op : {"ArgMax", "ArgMin"}) {
    registry.add(op, {.plan = planArgExtreme, .types = {kFloat32, kFloat64, kInt64, kUInt64}});
  }
}

}  // namespace linnet::cpu
