#include "backend/cpu/kernels/simd/epilogue.h"

#include "backend/cpu/kernels/simd/math.h"

namespace linnet::kernels::LINNET_TIER {

void activateBlock(float* block, int64_t rowStride, int64_t rows, int64_t columns,
                   const Activation& activation) {
  withActivation(activation, [=](const auto& activate) {
    for (int64_t row = 0; row < rows; ++row) {
      float* values = block + row * rowStride;
      int64_t column = 0;
      for (; column + kLanes <= columns; column += kLanes) {
        store(activate(load(values + column)), values + column);
      }
      if (column < columns) {
        const int64_t rest = columns - column;
        storeFirst(activate(loadFirst(values + column, rest)), values + column, rest);
      }
    }
  });
}

}  // namespace linnet::kernels::LINNET_TIER
