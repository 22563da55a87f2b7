/// Vectors of 32-bit integers and of bytes, and the steps between them and floats.
#pragma once

#include "backend/cpu/kernels/quantized.h"
#include "backend/cpu/kernels/simd/vector.h"

/// The x86 intrinsic of this name for the build's width. It is undefined in other builds.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
#define LINNET_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define LINNET_X86(name) _mm256_##name
#elif HWY_TARGET == HWY_SSE4
#define LINNET_X86(name) _mm_##name
#endif

namespace linnet::kernels::LINNET_BUILD {

using IntTag = hn::RebindToSigned<FloatTag>;
using Ints = hn::Vec<IntTag>;

inline constexpr IntTag kInts;

/// A vector of bytes fills this many vectors of integers or floats.
inline constexpr int kQuarters = 4;
inline constexpr int kByteLanes = kQuarters * kLanes;

#if HWY_TARGET == HWY_SCALAR
struct Bytes {
  uint8_t raw[kByteLanes];
};
#else
using ByteTag = hn::Repartition<uint8_t, FloatTag>;
using Bytes = hn::Vec<ByteTag>;

inline constexpr ByteTag kBytes;
#endif

/// Any kind of vector, from an address of any alignment.
template <typename AnyVector>
HWY_INLINE AnyVector loadAs(const void* source) {
  AnyVector value;
  __builtin_memcpy(&value.raw, source, sizeof(value.raw));
  return value;
}

template <typename AnyVector>
HWY_INLINE void storeAs(AnyVector value, void* target) {
  __builtin_memcpy(target, &value.raw, sizeof(value.raw));
}

/// Copies fewer than 2 * kSize bytes, as two pieces that may overlap.
template <int kSize = kByteLanes / 2>
HWY_INLINE void copyFewBytes(const uint8_t* source, int64_t count, uint8_t* target) {
  if (count >= kSize) {
    __builtin_memcpy(target, source, kSize);
    if (count > kSize) {
      __builtin_memcpy(target + count - kSize, source + count - kSize, kSize);
    }
  } else if constexpr (kSize > 1) {
    copyFewBytes<kSize / 2>(source, count, target);
  }
}

/// Loads `count` bytes, from 1 to kByteLanes, and touches no more. The other lanes are zero.
HWY_INLINE Bytes loadFirstBytes(const void* source, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Bytes{_mm512_maskz_loadu_epi8(_bzhi_u64(~uint64_t{0}, count), source)};
#else
  if (count >= kByteLanes) {
    return loadAs<Bytes>(source);
  }
  uint8_t lanes[kByteLanes] = {};
  copyFewBytes(static_cast<const uint8_t*>(source), count, lanes);
  return loadAs<Bytes>(lanes);
#endif
}

/// Stores `count` bytes, from 1 to kByteLanes, and touches no more.
HWY_INLINE void storeFirstBytes(Bytes value, uint8_t* target, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  _mm512_mask_storeu_epi8(target, _bzhi_u64(~uint64_t{0}, count), value.raw);
#else
  if (count >= kByteLanes) {
    storeAs(value, target);
    return;
  }
  uint8_t lanes[kByteLanes];
  storeAs(value, lanes);
  copyFewBytes(lanes, count, target);
#endif
}

/// Loads `count` integers, from 1 to kLanes. The other lanes are zero.
HWY_INLINE Ints loadFirstInts(const int32_t* source, int64_t count) {
  const Bytes bytes = loadFirstBytes(source, count * kQuarters);
  return loadAs<Ints>(&bytes.raw);
}

HWY_INLINE Bytes splatBytes(uint8_t value) {
#if HWY_TARGET == HWY_SCALAR
  return {{value, value, value, value}};
#else
  return hn::Set(kBytes, value);
#endif
}

/// Four bytes in every lane. They are loaded as a float, which Zen broadcasts without a vector
/// unit.
HWY_INLINE Ints splatWord(const void* source) {
  float word = 0;
  __builtin_memcpy(&word, source, sizeof(word));
  return hn::BitCast(kInts, inRegister(splat(word)));
}

HWY_INLINE Bytes largerBytes(Bytes left, Bytes right) {
#if HWY_TARGET == HWY_SCALAR
  for (int lane = 0; lane < kByteLanes; ++lane) {
    left.raw[lane] = HWY_MAX(left.raw[lane], right.raw[lane]);
  }
  return left;
#else
  return hn::Max(left, right);
#endif
}

/// The integers of `count` bytes, from 1 to kLanes. The other lanes are zero.
HWY_INLINE Ints widenBytes(const uint8_t* source, int64_t count = kLanes) {
  const hn::Rebind<uint8_t, IntTag> narrow;
  if (count >= kLanes) {
    return hn::PromoteTo(kInts, hn::LoadU(narrow, source));
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(narrow, count), narrow, source));
#else
  uint8_t lanes[kLanes] = {};
  copyFewBytes<(kLanes + 1) / 2>(source, count, lanes);
  return hn::PromoteTo(kInts, hn::LoadU(narrow, lanes));
#endif
}

/// It wraps at 32 bits.
HWY_INLINE int32_t sumOfBytes(const uint8_t* bytes, int64_t count) {
  uint64_t total = 0;
  int64_t index = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Repartition<uint64_t, ByteTag> wide;
  auto sums = hn::Zero(wide);
  for (; index + kByteLanes <= count; index += kByteLanes) {
    sums = hn::Add(sums, hn::SumsOf8(loadAs<Bytes>(bytes + index)));
  }
  if (index < count) {
    sums = hn::Add(sums, hn::SumsOf8(loadFirstBytes(bytes + index, count - index)));
    index = count;
  }
  total = hn::GetLane(hn::SumOfLanes(wide, sums));
#endif
  for (; index < count; ++index) {
    total += bytes[index];
  }
  return static_cast<int32_t>(total);
}

HWY_INLINE Vector toFloats(Ints value) {
  return hn::ConvertTo(kFloats, value);
}

/// Rounds ties to even. Values must be below 2^31; very negative ones give the least integer.
HWY_INLINE Ints roundToInts(Vector value) {
#if defined(LINNET_X86)
  return Ints{LINNET_X86(cvtps_epi32)(value.raw)};
#elif HWY_TARGET == HWY_NEON
  return Ints(vcvtnq_s32_f32(value.raw));
#else
  return Ints(value.raw > -0x1p31F ? static_cast<int32_t>(__builtin_rintf(value.raw)) : INT32_MIN);
#endif
}

/// Which byte `packScattered` makes of a lane: x86 shuffles stay within 128 bits.
constexpr int scatteredByte(int quarter, int lane) {
  return kLanes == 1 ? quarter : lane / 4 * 16 + quarter * 4 + lane % 4;
}

/// The integers plus an offset, saturated to bytes. The portable build does not saturate upwards.
HWY_INLINE Bytes packScattered(const Ints (&whole)[kQuarters], int16_t offset) {
#if defined(LINNET_X86)
  const auto half = [&](Ints first, Ints second) LINNET_INLINE {
    return LINNET_X86(adds_epi16)(LINNET_X86(packs_epi32)(first.raw, second.raw),
                                  LINNET_X86(set1_epi16)(offset));
  };
  return Bytes{LINNET_X86(packus_epi16)(half(whole[0], whole[1]), half(whole[2], whole[3]))};
#elif HWY_TARGET == HWY_NEON
  const auto half = [&](Ints first, Ints second) LINNET_INLINE {
    return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(first.raw), second.raw), vdupq_n_s16(offset));
  };
  return Bytes(vqmovun_high_s16(vqmovun_s16(half(whole[0], whole[1])), half(whole[2], whole[3])));
#else
  Bytes bytes;
  for (int lane = 0; lane < kByteLanes; ++lane) {
    bytes.raw[lane] = static_cast<uint8_t>(HWY_MAX(whole[lane].raw + offset, 0));
  }
  return bytes;
#endif
}

/// Puts scattered bytes in the order of their quarters and lanes.
template <typename AnyBytes>
HWY_INLINE AnyBytes unscatter(AnyBytes bytes) {
  if constexpr (kLanes <= 4) {
    return bytes;
  } else {
    int32_t order[kLanes];
    unroll<kLanes>([&](auto word) LINNET_INLINE {
      order[word] = scatteredByte(word * 4 / kLanes, word * 4 % kLanes) / 4;
    });
    const hn::DFromV<AnyBytes> tag;
    return hn::BitCast(
        tag, hn::TableLookupLanes(hn::BitCast(kInts, bytes), hn::SetTableIndices(kInts, order)));
  }
}

/// Turns real numbers of steps into the bytes of a range.
class Narrower {
 public:
  HWY_INLINE explicit Narrower(const ByteRange& range)
      : mostSteps_(splat(static_cast<float>(range.high - range.zeroPoint))),
        low_(splatBytes(static_cast<uint8_t>(range.low))),
        zeroPoint_(static_cast<int16_t>(range.zeroPoint)) {}

  /// Only the bytes of the first kCount quarters have a meaning.
  template <int kCount>
  HWY_INLINE Bytes scattered(const Vector (&steps)[kCount]) const {
    Ints whole[kQuarters];
    unroll<kQuarters>([&](auto quarter) LINNET_INLINE {
      if constexpr (quarter < kCount) {
        whole[quarter] = roundToInts(hn::Min(steps[quarter], mostSteps_));
      } else {
        whole[quarter] = whole[quarter % kCount];
      }
    });
    return largerBytes(packScattered(whole, zeroPoint_), low_);
  }

  template <int kCount>
  HWY_INLINE Bytes inOrder(const Vector (&steps)[kCount]) const {
    return unscatter(scattered(steps));
  }

 private:
  Vector mostSteps_;
  Bytes low_;
  int16_t zeroPoint_;
};

}  // namespace linnet::kernels::LINNET_BUILD
