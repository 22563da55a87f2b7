#include <cmath>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/arithmetic/axis_split.h"
#include "backend/cpu/ops/arithmetic/element_loop.h"

namespace linnet::cpu {
namespace {

void softmaxOfDoubles(const double* input, double* output, const kernels::Columns& shape,
                      bool logarithmic) {
  const int64_t end = shape.length * shape.stride;
  for (int64_t column = 0; column < shape.columns; ++column) {
    double peak = input[column];
    for (int64_t offset = column; offset < end; offset += shape.stride) {
      peak = std::max(peak, input[offset]);
    }
    double total = 0;
    for (int64_t offset = column; offset < end; offset += shape.stride) {
      total += std::exp(input[offset] - peak);
    }
    for (int64_t offset = column; offset < end; offset += shape.stride) {
      const double shifted = input[offset] - peak;
      output[offset] = logarithmic ? shifted - std::log(total) : std::exp(shifted) / total;
    }
  }
}

template <typename T>
Task planSoftmaxStrips(const AxisSplit& split, bool logarithmic,
                       void (*kernel)(const T*, T*, const kernels::Columns&, bool)) {
  return [=](const RunContext& run) {
    run.parallelFor(split.strips(kVectorMathCost, 2 * sizeof(T)),
                    [&](int64_t begin, int64_t end, int /*worker*/) {
                      for (int64_t item = begin; item < end; ++item) {
                        const AxisSplit::Strip strip = split.strip(item);
                        kernel(run.input<T>(0) + strip.offset, run.output<T>(0) + strip.offset,
                               strip.shape, logarithmic);
                      }
                    });
  };
}

Task planSoftmax(Context& context) {
  const Operand& input = context.input(0);
  const AxisSplit split = AxisSplit::at(input.dims, context.attributes().integer("axis", -1));
  const bool logarithmic = context.node().op == "LogSoftmax";
  const kernels::ReduceKernels& table = context.kernels().reduce;
  context.allowInPlace(0, 0);
  context.describe(split.inner == 1 ? "rows" : "columns", 5 * static_cast<double>(input.count()));
  if (input.type == kFloat64) {
    return planSoftmaxStrips(split, logarithmic, softmaxOfDoubles);
  }
  if (split.inner != 1) {
    return planSoftmaxStrips(split, logarithmic, table.softmaxColumns);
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
