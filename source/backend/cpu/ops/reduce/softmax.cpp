#include <cmath>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "backend/cpu/ops/reduce/axis_split.h"

namespace linnet::cpu {
namespace {

/// A row of this length takes well under a millisecond.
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
Task planSoftmaxStrips(const AxisSplit& split, Kernel kernel) {
  return [=](const RunContext& run) {
    run.parallelFor(split.strips(kVectorMathCost, 2 * sizeof(T)), [&](int64_t begin, int64_t end,
                                                                      int /*worker*/) {
      CancelPoll poll(run.workers());
      for (int64_t item = begin; item < end; ++item) {
        const AxisSplit::Strip strip = split.strip(item);
        kernel(run.input<T>(0) + strip.offset, run.output<T>(0) + strip.offset, strip.shape, poll);
      }
    });
  };
}

Task planSoftmax(Context& context) {
  const Operand& operand = context.input(0);
  const AxisSplit split = AxisSplit::at(operand.dims, context.attributes().integer("axis", -1));
  const bool logarithmic = context.node().op == "LogSoftmax";
  const kernels::ReduceKernels& table = context.kernels().reduce;
  context.allowInPlace(0, 0);
  context.describe(split.inner == 1 ? "rows" : "columns", 5 * static_cast<double>(operand.count()));
  if (operand.type == kFloat64) {
    return planSoftmaxStrips<double>(split, [=](auto* input, auto* output, auto shape, auto& poll) {
      softmaxOfDoubles(input, output, shape, logarithmic, poll);
    });
  }
  if (split.inner != 1) {
    return planSoftmaxStrips<float>(
        split, [=, &table](auto* input, auto* output, auto shape, auto& poll) {
          table.softmaxColumns(input, output, shape, logarithmic, progressOf(poll));
        });
  }
  if (split.length > kLongestWholeRow) {
    return planSoftmaxStrips<float>(
        split, [=, &table](auto* input, auto* output, auto shape, auto& poll) {
          table.softmaxLongRow(input, output, shape.length, logarithmic, progressOf(poll));
        });
  }
  return [split, kernel = logarithmic ? table.logSoftmax : table.softmax](const RunContext& run) {
    run.parallelFor(split.strips(kVectorMathCost, 2 * sizeof(float)),
                    [&](int64_t begin, int64_t end, int /*worker*/) {
                      const int64_t offset = begin * split.length;
                      kernel(run.input<float>(0) + offset, run.output<float>(0) + offset,
                             end - begin, split.length);
                    });
  };
}

}  // namespace

void addSoftmaxes(CreatorRegistry& registry) {
  for (const char* op : {"LogSoftmax", "Softmax"}) {
    registry.add(op, {.plan = planSoftmax, .types = {kFloat32, kFloat64}});
  }
}

}  // namespace linnet::cpu
