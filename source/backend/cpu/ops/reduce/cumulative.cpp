#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"
#include "backend/cpu/ops/reduce/axis_split.h"

namespace linnet::cpu {
namespace {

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

/// The total is a double, as each step of a long run adds less than a float32 could hold.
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
  std::array<Total, AxisSplit::kStripColumns> totals;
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
  const Operand& input = context.input(0);
  const AxisSplit split = AxisSplit::at(input.dims, axis);
  const ScanOrder order{context.attributes().flag("exclusive"),
                        context.attributes().flag("reverse")};
  const int64_t bytes = sizeOf(input.type);
  context.allowInPlace(0, 0);
  return [=](const RunContext& run) {
    run.parallelFor(split.strips(elementCost, 2 * bytes),
                    [&](int64_t begin, int64_t end, int /*worker*/) {
                      CancelPoll poll(run.workers());
                      for (int64_t item = begin; item < end; ++item) {
                        const AxisSplit::Strip strip = split.strip(item);
                        scan(run.input(0) + strip.offset * bytes,
                             run.output(0) + strip.offset * bytes, strip.shape, order, poll);
                      }
                    });
  };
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

}  // namespace

void addCumulatives(CreatorRegistry& registry) {
  registry.add("LogCumSumExp", {.plan = planLogCumSumExp, .types = {kFloat32, kFloat64}});
  for (const char* op : {"CumProd", "CumSum"}) {
    registry.add(op, {.plan = planCumulative, .types = {kFloat32, kFloat64, kInt64, kUInt64}});
  }
}

}  // namespace linnet::cpu
