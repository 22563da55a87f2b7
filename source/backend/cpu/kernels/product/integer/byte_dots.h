/// The products of bytes from which the kernels for quantised blocks build their sums. Each lane of
/// 32 bits is one column, and holds four steps of depth.
#pragma once

#include "backend/cpu/kernels/simd/dot_product.h"

namespace linnet::kernels::LINNET_BUILD {

#if defined(LINNET_X86)
/// Whether the left operand is unsigned. Otherwise both are signed.
inline constexpr bool kUnsignedLeft = true;
#else
inline constexpr bool kUnsignedLeft = false;
#endif

#if defined(LINNET_X86) && !defined(LINNET_HAS_VNNI)
/// Whether partial sums are two of 16 bits in each lane, with every other pair of products in each.
/// A pair saturates, but the sums wrap, so they need only end within their range.
inline constexpr bool kShortPartials = true;
#else
inline constexpr bool kShortPartials = false;
#endif

HWY_INLINE Ints eachByte(uint8_t value) {
  return hn::Set(kInts, static_cast<int32_t>(value * 0x01010101U));
}

/// Adds the products of four steps to partial sums.
HWY_INLINE Ints addFourSteps(Ints partial, Ints left, Ints right) {
#if defined(LINNET_HAS_VNNI)
  return addLaneProducts(partial, left, right);
#elif defined(LINNET_X86)
  partial.raw = LINNET_X86(add_epi16)(partial.raw, LINNET_X86(maddubs_epi16)(left.raw, right.raw));
  keepOrder(partial);
  return partial;
#elif HWY_TARGET == HWY_NEON
  const int8x16_t first = vreinterpretq_s8_s32(left.raw);
  const int8x16_t second = vreinterpretq_s8_s32(right.raw);
#if defined(__ARM_FEATURE_DOTPROD)
  return Ints(vdotq_s32(partial.raw, first, second));
#else
  // One operand is never -128, so a pair of products fits in 16 bits.
  const int16x8_t low = vmull_s8(vget_low_s8(first), vget_low_s8(second));
  return Ints(vpadalq_s16(partial.raw, vpaddq_s16(low, vmull_high_s8(first, second))));
#endif
#else
  unroll<4>([&](auto byte) LINNET_INLINE {
    partial.raw +=
        static_cast<int8_t>(left.raw >> 8 * byte) * static_cast<int8_t>(right.raw >> 8 * byte);
  });
  return partial;
#endif
}

HWY_INLINE Ints totalOfPartial(Ints partial) {
#if defined(LINNET_X86) && !defined(LINNET_HAS_VNNI)
  return Ints{LINNET_X86(madd_epi16)(partial.raw, LINNET_X86(set1_epi16)(1))};
#else
  return partial;
#endif
}

/// Sixteen bytes of a row, of which each word meets all the columns of a vector.
class RowWords {
 public:
  RowWords() = default;

#if HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_DOTPROD)
  HWY_INLINE explicit RowWords(const uint8_t* bytes)
      : bytes_(vreinterpretq_s8_u8(vld1q_u8(bytes))) {}

  template <int kWord, bool kRowIsLeft>
  HWY_INLINE Ints addProducts(Ints partial, Ints weights) const {
    return Ints(vdotq_laneq_s32(partial.raw, vreinterpretq_s8_s32(weights.raw), bytes_, kWord));
  }

 private:
  int8x16_t bytes_;
#else
  HWY_INLINE explicit RowWords(const uint8_t* bytes) : bytes_(bytes) {}

  template <int kWord, bool kRowIsLeft>
  HWY_INLINE Ints addProducts(Ints partial, Ints weights) const {
    const Ints word = splatWord(bytes_ + int64_t{4} * kWord);
    return kRowIsLeft ? addFourSteps(partial, word, weights) : addFourSteps(partial, weights, word);
  }

 private:
  const uint8_t* bytes_;
#endif
};

}  // namespace linnet::kernels::LINNET_BUILD
