#include "backend/cpu/kernels/simd/epilogue.h"

#include "backend/cpu/kernels/simd/math.h"

namespace linnet::kernels::LINNET_TIER {

void activateBlock(float* block, int64_t rowStride, int64_t rows, int64_t columns,
                   const Activation& activation) {
  if (rowStride == columns) {
    columns *= rows;
    rows = 1;
  }
  // Blocks are often only a few vectors wide, so the inner loop takes the longer side.
  const int64_t vectors = columns / kLanes;
  const bool byColumns = rows > vectors;
  const int64_t lines = byColumns ? vectors : rows;
  const int64_t length = byColumns ? rows : vectors;
  const int64_t lineStep = byColumns ? kLanes : rowStride;
  const int64_t step = byColumns ? rowStride : kLanes;
  const int64_t rest = columns - vectors * kLanes;
  withActivation(activation, [=](const auto& activate) LINNET_INLINE {
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t index = 0; index < length; ++index) {
        float* values = block + line * lineStep + index * step;
        store(activate(load(values)), values);
      }
    }
    for (int64_t row = 0; kLanes > 1 && rest > 0 && row < rows; ++row) {
      float* values = block + row * rowStride + vectors * kLanes;
      storeFirst(activate(loadFirst(values, rest)), values, rest);
    }
  });
}

}  // namespace linnet::kernels::LINNET_TIER
