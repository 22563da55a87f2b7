/// How kernels apply a fused activation: a clamp in registers, and any other to the stored results
/// while they are still in the first-level cache, which keeps the kernels small.
#pragma once

#include "backend/cpu/kernels/simd/vector.h"
#include "base/activation.h"

namespace linnet::kernels::LINNET_TIER {

/// NaN stays NaN.
HWY_INLINE Vector clampResult(Vector value, Vector low, Vector high) {
#if HWY_TARGET == HWY_NEON
  return Vector(vminq_f32(vmaxq_f32(value.raw, low.raw), high.raw));
#elif HWY_TARGET == HWY_SCALAR
  const Vector raised = hn::IfThenElse(hn::Lt(value, low), low, value);
  return hn::IfThenElse(hn::Gt(raised, high), high, raised);
#else
  // x86 gives the second operand when either is NaN.
  return hn::Min(high, hn::Max(low, value));
#endif
}

HWY_INLINE bool isClamp(const Activation& activation) {
  return activation.kind == Activation::Kind::kClamp;
}

HWY_INLINE bool appliesAfterStore(const Activation& activation) {
  return activation.kind != Activation::Kind::kNone && !isClamp(activation);
}

void activateBlock(float* block, int64_t rowStride, int64_t rows, int64_t columns,
                   const Activation& activation);

}  // namespace linnet::kernels::LINNET_TIER
