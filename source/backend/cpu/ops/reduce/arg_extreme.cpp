#include <array>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/elementwise/element_loop.h"
#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"
#include "backend/cpu/ops/reduce/axis_split.h"

namespace linnet::cpu {
namespace {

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
  std::array<T, AxisSplit::kStripColumns> best;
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
  const AxisSplit split = AxisSplit::at(input.dims, context.attributes().integer("axis", 0));
  const bool backwards = context.attributes().flag("select_last_index");
  const int64_t bytes = sizeOf(input.type);
  const auto find = dispatchType<float, double, int64_t, uint64_t>(input.type, [&]<typename T>(T) {
    return context.node().op == "ArgMax" ? &findExtremes<T, true> : &findExtremes<T, false>;
  });
  return [=](const RunContext& run) {
    run.parallelFor(
        split.strips(kScalarStepCost, bytes), [&](int64_t begin, int64_t end, int /*worker*/) {
          CancelPoll poll(run.workers());
          for (int64_t item = begin; item < end; ++item) {
            const AxisSplit::Strip strip = split.strip(item);
            find(run.input(0) + strip.offset * bytes, run.output<int64_t>(0) + strip.reducedOffset,
                 strip.shape, backwards, poll);
          }
        });
  };
}

}  // namespace

void addArgExtremes(CreatorRegistry& registry) {
  for (const char* op : {"ArgMax", "ArgMin"}) {
    registry.add(op, {.plan = planArgExtreme, .types = {kFloat32, kFloat64, kInt64, kUInt64}});
  }
}

}  // namespace linnet::cpu
