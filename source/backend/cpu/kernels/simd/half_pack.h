/// The ways to narrow a panel. See HalfGemmKernels::narrowPanel.
#pragma once

#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_TIER {

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;

inline constexpr WordTag kWords;

/// A power of two that brings `largest` to between 8 and 16 when it is divided by it. Sums of 64
/// products of such values fit in fp16. It is 1 for a value that is not finite.
HWY_INLINE Vector fp16ScaleFor(Vector largest) {
  const Vector power = hn::And(largest, hn::BitCast(kFloats, hn::Set(kWords, 0x7F800000)));
  const Vector scale = hn::Max(hn::Mul(power, splat(0.125F)), splat(0x1p-126F));
  return hn::IfThenElse(hn::Lt(power, splat(__builtin_inff())), scale, splat(1));
}

/// One step of depth after another, as a float panel has them.
void narrowToFp16Steps(const float* panel, int64_t depth, int64_t width, float* target,
                       float* columnScales);

/// A word for each column and pair of steps, with the first step in its low half.
void narrowToFp16Pairs(const float* panel, int64_t depth, int64_t width, float* target,
                       float* columnScales);
void narrowToBf16Pairs(const float* panel, int64_t depth, int64_t width, float* target,
                       float* columnScales);

}  // namespace linnet::kernels::LINNET_TIER
