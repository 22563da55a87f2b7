#include "backend/cpu/ops/conv/linear_plans.h"
#include "backend/cpu/ops/movement/selection.h"
#include "backend/cpu/product/panels.h"

namespace linnet::cpu {

/// It makes the same request as the product does, so the two are given one copy.
Task planPackedGather(Context& context) {
  const int64_t rows = context.input(0).dims[0];
  const int64_t width = context.input(0).dims[1];
  const PanelLayout layout(context.kernels(), width, rows);
  const PackedWeightsPtr packed = packMatrices(context, layout,
                                               {.blob = context.takeConstant(0)->blob(),
                                                .depthStride = 1,
                                                .columnStride = width,
                                                .matrixStride = rows * width});
  // Each element of a row lies in a cache line of its own.
  const Loop loop{.count = context.input(1).count(),
                  .bytesPerItem = static_cast<double>(width * kAlignment)};
  return [=, indexType = context.input(1).type](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      for (int64_t entry = begin; entry < end; ++entry) {
        const int64_t row = checkedPosition(indexAt(indexType, run.input(1), entry), rows);
        const int64_t panel = row / layout.panelWidth();
        const int64_t stride = layout.strideOf(panel);
        const float* source =
            packed->data<float>() + layout.offsetOf(panel) + (row - layout.firstColumn(panel));
        float* target = run.output<float>(0) + entry * width;
        for (int64_t step = 0; step < width; ++step) {
          target[step] = source[step * stride];
        }
      }
    });
  };
}

}  // namespace linnet::cpu
