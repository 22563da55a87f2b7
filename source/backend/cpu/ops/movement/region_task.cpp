#include "backend/cpu/ops/movement/region_task.h"

#include <string>

namespace linnet::cpu {

Task planRegion(Context& context, const CopyRegion& region) {
  const int64_t elementBytes = sizeOf(context.input(0).type);
  const StridedCopy copy(context.kernels(), elementBytes, region);
  if (copy.isOneRun()) {
    context.makeView(0, 0, region.sourceOffset * elementBytes);
    return {};
  }
  context.describe(std::string(copy.algorithm()));
  return [copy](const RunContext& run) { copy.run(run.input(0), run.output(0), run.workers()); };
}

StridedCopy planFill(const Context& context, DataType type, int64_t count) {
  return {context.kernels(), sizeOf(type), readRegion({count}, {0})};
}

StartingCopy::StartingCopy(Context& context)
    : copy_(context.kernels(), sizeOf(context.input(0).type),
            readRegion({context.input(0).count()}, {1})) {
  context.allowInPlace(0, 0);
}

void StartingCopy::run(const RunContext& context) const {
  if (context.input(0) != context.output(0)) {
    copy_.run(context.input(0), context.output(0), context.workers());
  }
}

}  // namespace linnet::cpu
