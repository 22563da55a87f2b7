#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"
#include "base/arithmetic.h"
#include "ops/conv/window.h"

namespace linnet::cpu {
namespace {

/// Adds one channel's columns, which are [taps..., blocks...], onto its image.
template <typename T>
void addColumnsToImage(const WindowAxes& axes, const T* columns, T* image, CancelPoll& poll) {
  // Rows are the blocks along the last axis.
  const WindowAxis& last = axes.back();
  Dims taps;
  Dims rows;
  for (const WindowAxis& axis : axes) {
    taps.pushBack(axis.kernel);
    rows.pushBack(axis.output);
  }
  rows.popBack();
  Dims tap(taps.size(), 0);
  Dims row(rows.size(), 0);
  do {
    const int64_t shift = last.start(0) + tap.back() * last.dilation;
    const int64_t begin = std::max<int64_t>(ceilDivide(-shift, last.stride), 0);
    const int64_t end = std::min(ceilDivide(last.input - shift, last.stride), last.output);
    do {
      int64_t line = 0;
      for (int axis = 0; axis < rows.size() && line >= 0; ++axis) {
        const int64_t position = axes[axis].start(row[axis]) + tap[axis] * axes[axis].dilation;
        const bool inside = position >= 0 && position < axes[axis].input;
        line = inside ? line * axes[axis].input + position : -1;
      }
      poll.step();
      poll.forEach(line >= 0 ? end - begin : 0, [&](int64_t index) {
        const int64_t block = begin + index;
        image[line * last.input + block * last.stride + shift] += columns[block];
      });
      columns += last.output;
    } while (advance(row, rows));
  } while (advance(tap, taps));
}

Task planCol2Im(Context& context) {
  const Dims& output = context.output(0).dims;
  if (elementCount(output) == 0) {
    return {};
  }
  const Dims image = output.slice(2, output.size());
  const WindowAxes axes =
      Window(context.attributes(), image.size()).resolve(image, Dims(context.integers(2)));
  const int64_t channels = output[0] * output[1];
  const int64_t inputs = context.input(0).count() / channels;
  const int64_t outputs = elementCount(image);
  const Loop loop{.count = channels, .flopsPerItem = 16 * static_cast<double>(inputs)};
  return dispatchType<float, double, int64_t>(context.output(0).type, [&]<typename T>(T) -> Task {
    using Sum = scalar::Wrapping<T>;
    return [=](const RunContext& run) {
      forEachItem(run, loop, [&](int64_t channel, int, CancelPoll& poll) {
        Sum* sums = run.output<Sum>(0) + channel * outputs;
        poll.forEach(outputs, [&](int64_t index) { sums[index] = 0; });
        addColumnsToImage(axes, run.input<Sum>(0) + channel * inputs, sums, poll);
      });
    };
  });
}

}  // namespace

void addCol2Im(CreatorRegistry& registry) {
  registry.add("Col2Im", {.plan = planCol2Im, .types = {kFloat32, kFloat64, kInt64}});
}

}  // namespace linnet::cpu
