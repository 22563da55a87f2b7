// The operators that choose each element by its position.
#include <algorithm>
#include <cstring>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/movement/gather.h"
#include "backend/cpu/ops/movement/region_task.h"
#include "backend/cpu/ops/movement/selection.h"

namespace linnet::cpu {
namespace {

Task planTrilu(Context& context) {
  const AxisRuns matrices(context.input(0), -2);
  const int64_t elementBytes = sizeOf(context.input(0).type);
  const DataType diagonalType = context.hasInput(1) ? context.input(1).type : kUndefined;
  return [matrices, elementBytes, diagonalType, start = StartingCopy(context),
          upper = context.attributes().flag("upper", true)](const RunContext& run) {
    start.run(run);
    const int64_t given = diagonalType != kUndefined ? indexAt(diagonalType, run.input(1), 0) : 0;
    const int64_t diagonal = std::clamp(given, -matrices.size, matrices.inner);
    const Loop loop{.count = matrices.outer * matrices.size,
                    .bytesPerItem = static_cast<double>(matrices.runBytes)};
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t column = row % matrices.size + diagonal + (upper ? 0 : 1);
        const int64_t edge = std::clamp<int64_t>(column, 0, matrices.inner) * elementBytes;
        std::memset(run.output(0) + row * matrices.runBytes + (upper ? 0 : edge), 0,
                    upper ? edge : matrices.runBytes - edge);
      }
    });
  };
}

Task planOneHot(Context& context) {
  const Operand& output = context.output(0);
  return [runs = AxisRuns(output, context.attributes().integer("axis", -1)),
          fill = planFill(context, output.type, output.count()), elementBytes = sizeOf(output.type),
          indexType = context.input(0).type](const RunContext& run) {
    fill.run(run.input(2), run.output(0), run.workers());
    CancelPoll(run.workers()).forEach(runs.outer * runs.inner, [&](int64_t entry) {
      const int64_t index = readInteger(indexType, run.input(0), entry);
      if (index >= -runs.size && index < runs.size) {
        const int64_t row =
            entry / runs.inner * runs.size + (index < 0 ? index + runs.size : index);
        std::memcpy(run.output(0) + row * runs.runBytes + entry % runs.inner * elementBytes,
                    run.input(2) + elementBytes, elementBytes);
      }
    });
  };
}

}  // namespace

void addMasks(CreatorRegistry& registry) {
  registry.add("Trilu", {.plan = planTrilu});
  registry.add("OneHot", {.plan = planOneHot});
}

}  // namespace linnet::cpu
