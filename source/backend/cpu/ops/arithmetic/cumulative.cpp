#include <array>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/arithmetic/axis_split.h"
#include "backend/cpu/ops/arithmetic/element_loop.h"
#include "backend/cpu/ops/arithmetic/scalar_arithmetic.h"

namespace linnet::cpu {
namespace {

struct ScanOrder {
  bool exclusive;
  bool reverse;
};

template <typename T, typename Combine, int kIdentity>
void scanColumns(const std::byte* input, std::byte* output, const kernels::Columns& shape,
                 ScanOrder order, CancelPoll& poll) {
  const int64_t length = shape.length;
  const int64_t stride = shape.stride;
  const int64_t columns = shape.columns;
  std::array<T, AxisSplit::kStripColumns> totals;
  std::fill_n(totals.begin(), columns, T{kIdentity});
  poll.forEach(length, [&](int64_t seen) {
    const int64_t offset = (order.reverse ? length - 1 - seen : seen) * stride;
    for (int64_t column = 0; column < columns; ++column) {
      const T before = totals[column];
      totals[column] = Combine()(before, reinterpret_cast<const T*>(input)[offset + column]);
      reinterpret_cast<T*>(output)[offset + column] = order.exclusive ? before : totals[column];
    }
  });
}

Task planCumulative(Context& context) {
  const Operand& input = context.input(0);
  const AxisSplit split = AxisSplit::at(input.dims, context.integers(1).front());
  const ScanOrder order{context.attributes().flag("exclusive"),
                        context.attributes().flag("reverse")};
  const int64_t bytes = sizeOf(input.type);
  // Sums and products that wrap round have the same bits with or without a sign.
  const auto scan = dispatchType<float, double, uint64_t>(
      input.type == kInt64 ? kUInt64 : input.type, [&]<typename T>(T) {
        return context.node().op == "CumSum" ? &scanColumns<T, scalar::Add, 0>
                                             : &scanColumns<T, scalar::Multiply, 1>;
      });
  context.allowInPlace(0, 0);
  return [=](const RunContext& run) {
    run.parallelFor(split.strips(kScalarStepCost, 2 * bytes),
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

}  // namespace

void addCumulatives(CreatorRegistry& registry) {
  for (const char* op : {"CumProd", "CumSum"}) {
    registry.add(op, {.plan = planCumulative, .types = {kFloat32, kFloat64, kInt64, kUInt64}});
  }
}

}  // namespace linnet::cpu
