// Running totals. Each line is added up strictly in order, so that the totals of positive values
// never fall. The speed comes from keeping several lines going at once.
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <type_traits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"
#include "backend/cpu/ops/line_loop.h"

namespace linnet::cpu {
namespace {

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

  [[gnu::noinline]] double operator()(double total, double next) const {
    const double peak = scalar::Maximum()(total, next);
    return std::isfinite(peak) ? peak + std::log1p(std::exp(-std::abs(total - next))) : peak;
  }
};

template <typename Running>
using ScanTotal = std::remove_const_t<decltype(Running::kStart)>;

/// The totals of kRows rows stay in registers, where their additions overlap.
template <typename T, typename Running, int kRows>
void scanRows(const T* input, T* output, int64_t pitch, int64_t count, int64_t step,
              CancelPoll& poll) {
  std::array<ScanTotal<Running>, kRows> carried;
  carried.fill(Running::kStart);
  poll.forEachStretch(count, [&](int64_t begin, int64_t end) {
    std::array totals = carried;
    for (int64_t offset = begin * step; offset != end * step; offset += step) {
      for (int row = 0; row < kRows; ++row) {
        totals[row] = Running()(totals[row], ScanTotal<Running>{input[row * pitch + offset]});
      }
      for (int row = 0; row < kRows; ++row) {
        output[row * pitch + offset] = static_cast<T>(totals[row]);
      }
    }
    carried = totals;
  });
}

/// The rows lie `pitch` apart, and `step` is 1 or -1.
template <typename T, typename Running>
void scanEachRow(const void* source, void* target, int64_t rows, int64_t pitch, int64_t count,
                 int64_t step, CancelPoll& poll) {
  // Only the commonest scan is worth the code for several rows at once.
  constexpr int kRows = std::is_same_v<Running, RunningSum<float>> ? 4 : 1;
  const auto* input = static_cast<const T*>(source);
  auto* output = static_cast<T*>(target);
  int64_t row = 0;
  for (; kRows > 1 && row + kRows <= rows; row += kRows) {
    scanRows<T, Running, kRows>(input + row * pitch, output + row * pitch, pitch, count, step,
                                poll);
  }
  // Polling within a short row would take longer than its sums. Short rows of float32 come as
  // columns.
  constexpr int64_t kShortRow = 16;
  for (; !std::is_same_v<T, float> && count <= kShortRow && row < rows; ++row) {
    ScanTotal<Running> total = Running::kStart;
    for (int64_t offset = row * pitch, left = count; left > 0; offset += step, --left) {
      total = Running()(total, ScanTotal<Running>{input[offset]});
      output[offset] = static_cast<T>(total);
    }
  }
  for (; row < rows; ++row) {
    scanRows<T, Running, 1>(input + row * pitch, output + row * pitch, pitch, count, step, poll);
  }
}

template <typename T, typename Running>
void startLines(void* output, int64_t lines, int64_t pitch) {
  for (int64_t line = 0; line < lines; ++line) {
    static_cast<T*>(output)[line * pitch] = static_cast<T>(Running::kStart);
  }
}

struct ScanFunctions {
  template <typename T, typename Running>
  static ScanFunctions of(std::optional<kernels::Reduction> columns) {
    return {scanEachRow<T, Running>, startLines<T, Running>, columns};
  }

  void (*rows)(const void*, void*, int64_t, int64_t, int64_t, int64_t, CancelPoll&);
  void (*start)(void*, int64_t, int64_t);

  /// What the kernel for columns is asked for, if it can do this scan.
  std::optional<kernels::Reduction> columns;
};

/// An exclusive scan is an inclusive one that writes each total one place further on.
Task planScan(Context& context, int64_t axis, const ScanFunctions& scan, double elementCost) {
  const DataType type = context.input(0).type;
  const AxisSplit split = AxisSplit::at(context.input(0), axis);
  const bool exclusive = context.attributes().flag("exclusive");
  const bool reverse = context.attributes().flag("reverse");
  if (!exclusive) {
    context.allowInPlace(0, 0);
  }
  const LineLoop loop(
      context, split,
      {.results = split.length,
       .resultBytes = split.elementBytes,
       .elementCost = elementCost,
       .longestTurnedRow = type == kFloat32 ? 8 : 0,
       // With so little to compute, threads that write into one page only hinder each other.
       .narrowestBlock = kernels::Lines::kMostColumns,
       .takes = scan.columns ? LineWork::Takes::kRowsOrColumns : LineWork::Takes::kRows});
  context.describe(loop.form());
  return [=, &table = context.kernels().reduce](const RunContext& run) {
    const auto kernel = [&](const void* source, void* target, const kernels::Lines& lines,
                            int /*worker*/, CancelPoll& poll) {
      const int64_t step = reverse ? -lines.stride : lines.stride;
      const int64_t stepBytes = step * split.elementBytes;
      const int64_t origin = reverse ? (1 - lines.length) * stepBytes : 0;
      const std::byte* input = static_cast<const std::byte*>(source) + origin;
      std::byte* output = static_cast<std::byte*>(target) + origin;
      int64_t count = lines.length;
      if (exclusive) {
        scan.start(output, lines.count, lines.stride == 1 ? lines.length : 1);
        output += --count > 0 ? stepBytes : 0;
      }
      if (lines.stride == 1) {
        scan.rows(input, output, lines.count, lines.length, count, step, poll);
      } else if (scan.columns) {
        poll.forEachStretch(count, [&](int64_t begin, int64_t end) {
          table.scanColumns(type, *scan.columns, input + begin * stepBytes,
                            output + begin * stepBytes, {end - begin, step, lines.count},
                            begin > 0);
        });
      }
    };
    loop.run(run, run.input(0), run.output(0), kernel);
  };
}

/// Sums and products that wrap round have the same bits with or without a sign.
DataType scannedType(const Context& context) {
  return context.input(0).type == kUInt64 ? kInt64 : context.input(0).type;
}

Task planCumSum(Context& context) {
  const ScanFunctions scan = dispatchType<float, double, int32_t, int64_t>(
      scannedType(context),
      []<typename T>(T) { return ScanFunctions::of<T, RunningSum<T>>(kernels::Reduction::kSum); });
  return planScan(context, context.integers(1).front(), scan, kScalarStepCost);
}

Task planCumProd(Context& context) {
  const ScanFunctions scan =
      dispatchType<float, double, int64_t>(scannedType(context), []<typename T>(T) {
        return ScanFunctions::of<T, RunningProduct<T>>(
            std::is_integral_v<T> ? std::nullopt : std::optional(kernels::Reduction::kProduct));
      });
  return planScan(context, context.integers(1).front(), scan, kScalarStepCost);
}

Task planLogCumSumExp(Context& context) {
  const ScanFunctions scan = dispatchType<float, double>(scannedType(context), []<typename T>(T) {
    return ScanFunctions::of<T, RunningLogSumExp>(std::nullopt);
  });
  return planScan(context, context.attributes().integer("axis", 0), scan, kScalarMathCost);
}

}  // namespace

void addScans(CreatorRegistry& registry) {
  registry.add("LogCumSumExp", {.plan = planLogCumSumExp, .types = {kFloat32, kFloat64}});
  registry.add("CumProd", {.plan = planCumProd, .types = {kFloat32, kFloat64, kInt64, kUInt64}});
  registry.add("CumSum",
               {.plan = planCumSum, .types = {kFloat32, kFloat64, kInt32, kInt64, kUInt64}});
}

}  // namespace linnet::cpu
