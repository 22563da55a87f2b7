#include "backend/cpu/kernels/pool.h"

#include "backend/cpu/kernels/simd/math.h"
#include "backend/cpu/kernels/simd/slide_window.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

void maxPoolRow(const WindowRow& row) {
  slideWindow(
      row, [](int64_t, int64_t) LINNET_INLINE { return splat(-__builtin_inff()); },
      [](Vector best, Vector input, int64_t, int64_t) LINNET_INLINE { return larger(best, input); },
      [](Vector best, int64_t) LINNET_INLINE { return best; });
}

void sumPoolRow(const WindowRow& row, float rowFactor, const float* columnFactors) {
  slideWindow(
      row, [](int64_t, int64_t) LINNET_INLINE { return zero(); },
      [](Vector sum, Vector input, int64_t, int64_t) LINNET_INLINE { return hn::Add(sum, input); },
      [=](Vector sum, int64_t x)
          LINNET_INLINE { return hn::Mul(sum, splat(rowFactor * columnFactors[x])); });
}

}  // namespace

extern constinit const PoolKernels kPool{.maxRow = maxPoolRow, .sumRow = sumPoolRow};

}  // namespace linnet::kernels::LINNET_TIER
