/// linnet.BlockQuantizedGather, which expands only the rows that it picks. Each is packed as a
/// panel of one column and read back, so that the formats are decoded in one place.
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/coded_panels.h"
#include "backend/cpu/ops/movement/selection.h"
#include "ops/quantized/block_operators.h"

namespace linnet::cpu {
namespace {

Task planBlockGather(Context& context) {
  const int64_t rows = context.input(0).dims[0];
  const int64_t rowBytes = context.input(0).dims[1];
  kernels::ProductShape shape{.depth = context.output(0).dims.back()};
  kernels::describeGgufBlocks(blockTraitsOf(context.attributes()).format, shape);
  const auto panels = context.workerScratch<std::byte>(kernels::codedPanelBytes(shape, 1));
  const Loop loop{.count = context.input(1).count(),
                  .flopsPerItem = 64 * static_cast<double>(shape.depth)};
  return [=, indexType = context.input(1).type](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      std::byte* panel = run.scratch(panels, worker);
      for (int64_t entry = begin; entry < end; ++entry) {
        const int64_t row = checkedPosition(indexAt(indexType, run.input(1), entry), rows);
        kernels::packCodedPanel({.values = {run.input(0), kUInt8, row * rowBytes}}, shape, 1, 1,
                                panel);
        kernels::unpackCodedColumn(panel, shape, 1, 0, run.output<float>(0) + entry * shape.depth);
      }
    });
  };
}

}  // namespace

void addBlockGather(CreatorRegistry& registry) {
  registry.add(kBlockQuantizedGather, {.plan = planBlockGather, .types = {kUInt8}});
}

}  // namespace linnet::cpu
