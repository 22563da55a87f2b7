// The norms that take their statistics over contiguous elements.
#include <cmath>
#include <utility>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/row_norms.h"
#include "backend/cpu/kernels/reduce.h"
#include "backend/cpu/ops/axis_split.h"
#include "backend/cpu/ops/elementwise/binary.h"

namespace linnet::cpu {
namespace {

using kernels::NormRow;
using kernels::NormStatistics;

NormStatistics<float> normalizeRow(const kernels::ReduceKernels& table, NormRow<float>&& row,
                                   CancelPoll& poll) {
  row.progress = progressOf(poll);
  return table.normalize(row);
}

/// Residuals are fused only in float32.
NormStatistics<double> normalizeRow(const kernels::ReduceKernels& /*table*/,
                                    const NormRow<double>& row, CancelPoll& poll) {
  const auto meanOf = [&](const auto& term) {
    double total = 0;
    poll.forEach(row.length, [&](int64_t index) { total += term(row.input[index]); });
    return total / static_cast<double>(row.length);
  };
  const double mean = row.centered ? meanOf([](double x) { return x; }) : 0;
  const double inverse =
      1 / std::sqrt(meanOf([&](double x) { return (x - mean) * (x - mean); }) + row.epsilon);
  poll.forEach(row.length, [&](int64_t index) {
    const int64_t channel = index / row.channelLength;
    row.output[index] =
        (row.input[index] - mean) * inverse * (row.scale != nullptr ? row.scale[channel] : 1) +
        (row.bias != nullptr ? row.bias[channel] : 0);
  });
  return {mean, inverse};
}

/// How a node's tensors divide into rows.
struct NormLayout {
  int64_t rows = 0;
  int64_t length = 0;
  int64_t channelLength = 1;

  /// Scale and bias hold this many rows' worth, which repeat.
  int64_t groups = 1;

  bool centered = true;

  /// Whether the kernel applies them.
  bool scales = true;
  bool shifts = true;
};

template <typename T>
NormRow<T> normRowAt(const RunContext& run, const NormLayout& layout, int64_t index,
                     float epsilon) {
  const auto advanced = [](auto* data, int64_t offset) {
    return data != nullptr ? data + offset : nullptr;
  };
  const int64_t start = index * layout.length;
  const int64_t channel =
      layout.groups > 1 ? index % layout.groups * (layout.length / layout.channelLength) : 0;
  T* output = run.output<T>(kNormOutput) + start;
  return {.input = run.input<T>(kNormInput) + start,
          .residual = advanced(run.input<T>(kNormResidual), start),
          .sum = run.output(kNormSum) != nullptr ? run.output<T>(kNormSum) + start : output,
          .scale = layout.scales ? advanced(run.input<T>(kNormScale), channel) : nullptr,
          .bias = layout.shifts ? advanced(run.input<T>(kNormBias), channel) : nullptr,
          .channelLength = layout.channelLength,
          .output = output,
          .length = layout.length,
          .epsilon = epsilon,
          .centered = layout.centered};
}

template <typename T>
Task planNormRowsOf(Context& context, const NormLayout& layout) {
  constexpr double kElementFlops = 8;
  const auto length = static_cast<double>(layout.length);
  const Loop loop{.count = layout.rows,
                  .flopsPerItem = kElementFlops * length,
                  .bytesPerItem = 2 * sizeof(T) * length};
  context.describe(context.hasInput(kNormResidual) ? "rows with residual" : "rows",
                   loop.flopsPerItem * static_cast<double>(layout.rows));
  return
      [layout, loop, &table = context.kernels().reduce,
       epsilon = context.attributes().real("epsilon", kDefaultNormEpsilon)](const RunContext& run) {
        run.parallelFor(loop, [&](int64_t begin, int64_t end, int /*worker*/) {
          CancelPoll poll(run.workers());
          for (int64_t index = begin; index < end; ++index) {
            const NormStatistics<T> statistics =
                normalizeRow(table, normRowAt<T>(run, layout, index, epsilon), poll);
            if (T* means = run.output<T>(kNormMean)) {
              means[index] = statistics.mean;
            }
            if (T* inverses = run.output<T>(kNormInverseDeviation)) {
              inverses[index] = statistics.inverseDeviation;
            }
          }
        });
      };
}

Task planNormRows(Context& context, const NormLayout& layout) {
  // Each output has an input of its own to overwrite. A later step might read the input as a bias.
  if (layout.shifts) {
    context.allowInPlace(kNormOutput, kNormInput);
  }
  if (context.hasOutput(kNormSum)) {
    context.allowInPlace(kNormSum, kNormResidual);
  }
  return context.input(0).type == kFloat32 ? planNormRowsOf<float>(context, layout)
                                           : planNormRowsOf<double>(context, layout);
}

/// Whether an input is absent, or has a value for each position in a row and is the same for all.
bool matchesRow(const Context& context, int index, int axis, int64_t length) {
  if (!context.hasInput(index)) {
    return true;
  }
  const Dims& dims = context.input(index).dims;
  const int leading = std::max(0, dims.size() - (context.input(0).rank() - axis));
  return elementCount(dims, 0, leading) == 1 && elementCount(dims) == length;
}

/// Runs `first`, and then combines its output with an input that broadcasts to it.
Task followedBy(Task first, Context& context, kernels::BinaryFunction function, int index) {
  const Operand& output = context.output(kNormOutput);
  const std::array<Operand, 2> operands{output, context.input(index)};
  return [first = std::move(first), index, loop = ElementLoop(output, operands, kVectorStepCost),
          kernel = binaryKernel(context.kernels(), output.type, function)](const RunContext& run) {
    first(run);
    loop.run({run.output(kNormOutput), run.input(index)}, run.output(kNormOutput), run.workers(),
             kernel);
  };
}

Task planRowNorm(Context& context) {
  const Dims& dims = context.input(kNormInput).dims;
  const int axis = normalizeAxis(context.attributes().integer("axis", -1), dims.size());
  NormLayout layout{.rows = elementCount(dims, 0, axis),
                    .length = elementCount(dims, axis, dims.size()),
                    .centered = context.attributes().flag("centered")};
  layout.scales = matchesRow(context, kNormScale, axis, layout.length);
  layout.shifts = layout.scales && matchesRow(context, kNormBias, axis, layout.length);
  Task task = planNormRows(context, layout);
  if (!layout.scales) {
    task = followedBy(std::move(task), context, kernels::BinaryFunction::kMultiply, kNormScale);
  }
  if (!layout.shifts && context.hasInput(kNormBias)) {
    task = followedBy(std::move(task), context, kernels::BinaryFunction::kAdd, kNormBias);
  }
  return task;
}

Task planGroupNorm(Context& context) {
  const Dims& dims = context.input(kNormInput).dims;
  if (elementCount(dims) == 0) {
    return {};
  }
  const int64_t groups = context.node().op == "GroupNormalization"
                             ? context.attributes().integer("num_groups")
                             : dims[1];
  const int64_t plane = elementCount(dims, 2, dims.size());
  return planNormRows(context, {.rows = dims[0] * groups,
                                .length = dims[1] / groups * plane,
                                .channelLength = plane,
                                .groups = groups});
}

}  // namespace

void addNorms(CreatorRegistry& registry) {
  registry.add(kRowNorm, {.plan = planRowNorm, .types = {kFloat32, kFloat64}});
  for (const char* op : {"GroupNormalization", "InstanceNormalization"}) {
    registry.add(op, {.plan = planGroupNorm, .types = {kFloat32, kFloat64}});
  }
}

}  // namespace linnet::cpu
