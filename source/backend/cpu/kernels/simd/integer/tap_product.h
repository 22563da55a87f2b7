/// The step of an exact depthwise convolution, which is all that differs between tiers.
///
/// A `TapColumn` is a vector of channels from each of kTapRows rows. `add` adds to the sums of one
/// quarter of the channels, in the order of scatteredByte, their products with `Weights`, whose
/// `Weight`s lie where `indexOf` says. It takes each input as kInputOffset less than it is.
#pragma once

#include "backend/cpu/kernels/simd/dot_product.h"

namespace linnet::kernels::LINNET_TIER {

inline constexpr int kTapRows = 3;

#if defined(LINNET_X86) || (HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_DOTPROD))

/// Gives each channel a lane: its byte from each row, and a fourth that meets a weight of zero.
HWY_INLINE void interleaveRows(Bytes top, Bytes middle, Bytes bottom, Ints (&lanes)[kQuarters]) {
  const hn::Repartition<uint16_t, ByteTag> pairs;
  const auto join = [&](Bytes first, Bytes second, Ints* half) LINNET_INLINE {
    const auto left = hn::BitCast(pairs, first);
    const auto right = hn::BitCast(pairs, second);
    half[0] = hn::BitCast(kInts, hn::InterleaveLower(pairs, left, right));
    half[1] = hn::BitCast(kInts, hn::InterleaveUpper(pairs, left, right));
  };
  join(hn::InterleaveLower(kBytes, top, middle), hn::InterleaveLower(kBytes, bottom, bottom),
       lanes);
  join(hn::InterleaveUpper(kBytes, top, middle), hn::InterleaveUpper(kBytes, bottom, bottom),
       lanes + 2);
}

#endif

#if defined(LINNET_HAS_VNNI) || (HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_DOTPROD))

class TapColumn {
 public:
  using Weight = int8_t;
  using Weights = Ints;
  static constexpr int kInputOffset = HWY_TARGET == HWY_NEON ? 128 : 0;

  static constexpr int indexOf(int lane, int row) { return 4 * lane + row; }
  HWY_INLINE static Weights loadWeights(const std::byte* source) { return loadAs<Ints>(source); }

  HWY_INLINE TapColumn(Bytes top, Bytes middle, Bytes bottom) {
    const Bytes offset = splatBytes(kInputOffset);
    interleaveRows(hn::Xor(top, offset), hn::Xor(middle, offset), hn::Xor(bottom, offset), lanes_);
  }

  HWY_INLINE Ints add(Ints sums, int quarter, Weights weights) const {
#if HWY_TARGET == HWY_NEON
    return Ints(vdotq_s32(sums.raw, vreinterpretq_s8_s32(lanes_[quarter].raw),
                          vreinterpretq_s8_s32(weights.raw)));
#else
    return addLaneProducts(sums, lanes_[quarter], weights);
#endif
  }

 private:
  Ints lanes_[kQuarters];
};

#elif defined(LINNET_X86)

class TapColumn {
 public:
  using Weight = int16_t;
  static constexpr int kInputOffset = 0;

  struct Weights {
    Ints even;
    Ints odd;
  };

  static constexpr int indexOf(int lane, int row) {
    return 2 * (row % 2 * kLanes + lane) + row / 2;
  }

  HWY_INLINE static Weights loadWeights(const std::byte* source) {
    return {loadAs<Ints>(source), loadAs<Ints>(source + kByteLanes)};
  }

  HWY_INLINE TapColumn(Bytes top, Bytes middle, Bytes bottom) {
    interleaveRows(top, middle, bottom, lanes_);
  }

  HWY_INLINE Ints add(Ints sums, int quarter, Weights weights) const {
    const Ints even = hn::And(lanes_[quarter], hn::Set(kInts, 0x00FF00FF));
    const Ints odd{LINNET_X86(srli_epi16)(lanes_[quarter].raw, 8)};
    return addLaneProducts(addLaneProducts(sums, even, weights.even), odd, weights.odd);
  }

 private:
  Ints lanes_[kQuarters];
};

#else

class TapColumn {
 public:
  using Weight = int16_t;
  static constexpr int kInputOffset = 0;

  struct Weights {
    Weight raw[kTapRows][kLanes];
  };

  static constexpr int indexOf(int lane, int row) { return row * kLanes + lane; }
  HWY_INLINE static Weights loadWeights(const std::byte* source) { return loadAs<Weights>(source); }

  HWY_INLINE TapColumn(Bytes top, Bytes middle, Bytes bottom) : rows_{top, middle, bottom} {}

  HWY_INLINE Ints add(Ints sums, int quarter, const Weights& weights) const {
    unroll<kTapRows>([&](auto row) LINNET_INLINE {
#if HWY_TARGET == HWY_NEON
      const uint8x16_t bytes = rows_[row].raw;
      const int16x8_t half =
          vreinterpretq_s16_u16(quarter < 2 ? vmovl_u8(vget_low_u8(bytes)) : vmovl_high_u8(bytes));
      sums = Ints(vmlal_s16(sums.raw, quarter % 2 == 0 ? vget_low_s16(half) : vget_high_s16(half),
                            vld1_s16(weights.raw[row])));
#else
      sums = hn::Add(sums, Ints(rows_[row].raw[quarter] * weights.raw[row][0]));
#endif
    });
    return sums;
  }

 private:
  Bytes rows_[kTapRows];
};

#endif

}  // namespace linnet::kernels::LINNET_TIER
