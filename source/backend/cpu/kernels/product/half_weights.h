/// Panels of 16-bit weights. Each begins with a float32 scale for every column, and then keeps two
/// steps of depth in the room that a float32 panel has for one.
#pragma once

#include "backend/cpu/kernels/product/float_tiles.h"

namespace linnet::kernels::LINNET_BUILD {

int64_t halfPanelBytes(const ProductShape& shape, int64_t width);

// A 32-bit word for each column and pair of steps, with the first step in its low half.
void packFp16Pairs(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel);
void packBf16Pairs(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel);

/// One step after another, as the instructions that widen fp16 want them.
void packFp16Steps(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel);

using WordTag = hn::RebindToUnsigned<FloatTag>;
using Words = hn::Vec<WordTag>;

inline constexpr WordTag kWords;

/// Sums of 64 products of values up to twice this fit in fp16.
inline constexpr float kSummedHalves = 8;

/// Halves that are only widened can fill their range. That keeps small weights clear of denormals,
/// which are lost where there is no instruction to widen them.
inline constexpr float kWidenedHalves = 0x1p14F;

/// A power of two that brings `largest` to between `size` and twice that when it is divided by it.
/// It is 1 for a value that is not finite.
HWY_INLINE Vector fp16ScaleFor(Vector largest, float size = kSummedHalves) {
  const Vector power = hn::And(largest, hn::BitCast(kFloats, hn::Set(kWords, 0x7F800000)));
  const Vector scale = hn::Max(hn::Mul(power, splat(1 / size)), splat(0x1p-126F));
  return hn::IfThenElse(hn::Lt(power, splat(__builtin_inff())), scale, splat(1));
}

/// The pair of steps that begins with `step`.
HWY_INLINE const float* halvesAt(const std::byte* panel, int64_t width, int64_t step) {
  return floatsAt(panel) + (1 + step / 2) * width;
}

}  // namespace linnet::kernels::LINNET_BUILD
