/// The step of an exact integer matrix product, which is all that differs between builds.
///
/// `Dot::add` adds to `Sums`, for kRows rows and a vector of columns, the products of kDepth steps
/// of depth. Its weights are packed [depth / kGroup][column][kGroup], and its input is `Element`s,
/// each kInputOffset less than the byte that it stands for.
#pragma once

#include "backend/cpu/kernels/simd/bytes.h"

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define LINNET_HAS_VNNI 1
#endif

namespace linnet::kernels::LINNET_BUILD {

#if defined(LINNET_X86)

/// Adds the two products of 16-bit integers in each lane. GCC 12 copies the sums around each
/// intrinsic, and so spills them.
HWY_INLINE Ints addShortProducts(Ints sums, Ints left, Ints right) {
#if !defined(LINNET_X86_ASSEMBLY)
  sums = hn::Add(sums, Ints{LINNET_X86(madd_epi16)(left.raw, right.raw)});
#elif defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(left.raw), "x"(right.raw));
#elif HWY_TARGET == HWY_SSE4
  asm("paddd %1, %0" : "+x"(sums.raw) : "x"(_mm_madd_epi16(left.raw, right.raw)));
#else
  asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(LINNET_X86(madd_epi16)(left.raw, right.raw)));
#endif
  return sums;
}

/// Adds the four products of unsigned by signed bytes in each lane, or without VNNI the two of
/// 16-bit integers.
HWY_INLINE Ints addLaneProducts(Ints sums, Ints left, Ints right) {
#if !defined(LINNET_HAS_VNNI)
  sums = addShortProducts(sums, left, right);
#elif !defined(LINNET_X86_ASSEMBLY)
  sums = Ints{LINNET_X86(dpbusd_epi32)(sums.raw, left.raw, right.raw)};
#elif defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(left.raw), "x"(right.raw));
#endif
  return sums;
}

#endif

/// For the builds whose sums are one row.
struct RowDot {
  using Weight = int8_t;
  using Sums = Ints;
  static constexpr int kRows = 1;
  static constexpr bool kSortsSteps = false;

  HWY_INLINE static Sums start(Ints row) { return row; }
  HWY_INLINE static Ints rowOf(Sums sums, int /*row*/) { return sums; }
};

#if defined(LINNET_X86)

/// Each lane of 32 bits holds several steps of depth.
template <typename InputElement>
struct LaneDot : RowDot {
  using Element = InputElement;
  static constexpr int kInputOffset = 0;
  static constexpr int kDepth = sizeof(int32_t) / sizeof(Element);
  static constexpr int kGroup = kDepth;
  static constexpr int kPanelVectors = kRegisters == 32 ? 4 : 2;
  static constexpr int kMostSums = kRegisters == 32 ? 24 : 12;

  HWY_INLINE static Ints left(const Element* const* rows, int64_t step) {
    return splatWord(rows[0] + step);
  }
};

#endif

#if defined(LINNET_X86)
#define LINNET_HAS_WIDE_DOT 1

/// Multiplies 16-bit integers. The weights may be stored as bytes.
template <typename StoredWeight>
struct WideDot : LaneDot<int16_t> {
  using Weight = StoredWeight;

  HWY_INLINE static Ints right(const int16_t* weights) { return loadAs<Ints>(weights); }

  HWY_INLINE static Ints right(const int8_t* weights) {
    const hn::Repartition<int16_t, IntTag> wide;
    const hn::Rebind<int8_t, decltype(wide)> narrow;
    return hn::BitCast(kInts, hn::PromoteTo(wide, hn::LoadU(narrow, weights)));
  }

  HWY_INLINE static Sums add(Sums sums, Ints input, Ints weights) {
    return addShortProducts(sums, input, weights);
  }
};

#elif HWY_TARGET == HWY_NEON && !defined(__ARM_FEATURE_DOTPROD)
#define LINNET_HAS_WIDE_DOT 1

template <typename StoredWeight>
struct WideDot : RowDot {
  using Element = int16_t;
  using Weight = StoredWeight;
  static constexpr int kInputOffset = 0;
  static constexpr int kDepth = 4;
  static constexpr int kGroup = 1;
  static constexpr int kPanelVectors = 3;
  static constexpr int kMostSums = 18;

  struct Weights {
    int16x8_t first;
    int16x8_t second;
  };

  HWY_INLINE static int16x4_t left(const Element* const* rows, int64_t step) {
    return vld1_s16(rows[0] + step);
  }

  HWY_INLINE static Weights right(const int16_t* weights) {
    return {vld1q_s16(weights), vld1q_s16(weights + 2 * kLanes)};
  }

  HWY_INLINE static Weights right(const int8_t* weights) {
    const int8x16_t bytes = vld1q_s8(weights);
    return {vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)};
  }

  HWY_INLINE static Sums add(Sums sums, int16x4_t input, Weights weights) {
    int32x4_t total = vmlal_lane_s16(sums.raw, vget_low_s16(weights.first), input, 0);
    total = vmlal_high_lane_s16(total, weights.first, input, 1);
    total = vmlal_lane_s16(total, vget_low_s16(weights.second), input, 2);
    return Ints(vmlal_high_lane_s16(total, weights.second, input, 3));
  }
};

#endif

#if HWY_TARGET == HWY_AVX2 && !defined(LINNET_HAS_VNNI)

/// vpmaddubsw saturates only where two neighbouring weights sum to more than 128 in size. A vector
/// with such a pair is split into sizes and signs, which takes one more instruction: the sizes
/// multiply the input less 128, whose bits are inverted where the weight is negative.
struct Dot : LaneDot<uint8_t> {
  static constexpr bool kSortsSteps = true;
  static constexpr int kMostSums = 8;

  struct SplitWeights {
    __m256i sizes;
    __m256i inputFlips;
  };

  static bool maySaturate(const int8_t* weights) {
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), right(weights).raw);
    return _mm256_movemask_epi8(
               _mm256_cmpgt_epi16(_mm256_abs_epi16(pairs), _mm256_set1_epi16(128))) != 0;
  }

  /// How far the sums of split weights are from the true ones, whatever the input.
  static Ints excess(const int8_t* weights) {
    return add(hn::Zero(kInts), hn::Zero(kInts), splitRight(weights));
  }

  HWY_INLINE static Ints right(const int8_t* weights) { return loadAs<Ints>(weights); }

  HWY_INLINE static SplitWeights splitRight(const int8_t* weights) {
    const __m256i bytes = right(weights).raw;
    return {_mm256_abs_epi8(bytes),
            _mm256_cmpgt_epi8(_mm256_setzero_si256(), bytes) ^ _mm256_set1_epi8(INT8_MIN)};
  }

  HWY_INLINE static Sums add(Sums sums, Ints input, Ints weights) {
    return addPairs(sums, _mm256_maddubs_epi16(input.raw, weights.raw));
  }

  HWY_INLINE static Sums add(Sums sums, Ints input, SplitWeights weights) {
    return addPairs(sums, _mm256_maddubs_epi16(weights.sizes, input.raw ^ weights.inputFlips));
  }

  HWY_INLINE static Sums addPairs(Sums sums, __m256i pairs) {
    return addShortProducts(sums, Ints{pairs}, Ints{_mm256_set1_epi16(1)});
  }
};

#elif defined(LINNET_HAS_VNNI)

struct Dot : LaneDot<uint8_t> {
  HWY_INLINE static Ints right(const int8_t* weights) { return loadAs<Ints>(weights); }

  HWY_INLINE static Sums add(Sums sums, Ints input, Ints weights) {
    return addLaneProducts(sums, input, weights);
  }
};

#elif defined(LINNET_X86)

using Dot = WideDot<int8_t>;

#elif HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_MATMUL_INT8)

struct Dot {
  using Element = uint8_t;
  using Weight = int8_t;
  static constexpr int kInputOffset = 0;
  static constexpr int kRows = 2;
  static constexpr bool kSortsSteps = false;
  static constexpr int kDepth = 8;
  static constexpr int kGroup = 8;
  static constexpr int kPanelVectors = 3;
  static constexpr int kMostSums = 9;

  /// Two squares of two rows by two columns.
  struct Sums {
    int32x4_t low;
    int32x4_t high;
  };

  struct Weights {
    int8x16_t low;
    int8x16_t high;
  };

  HWY_INLINE static Sums start(Ints row) {
    return {vcombine_s32(vget_low_s32(row.raw), vget_low_s32(row.raw)),
            vcombine_s32(vget_high_s32(row.raw), vget_high_s32(row.raw))};
  }

  HWY_INLINE static Ints rowOf(Sums sums, int row) {
    return Ints(row == 0 ? vcombine_s32(vget_low_s32(sums.low), vget_low_s32(sums.high))
                         : vcombine_s32(vget_high_s32(sums.low), vget_high_s32(sums.high)));
  }

  HWY_INLINE static uint8x16_t left(const Element* const* rows, int64_t step) {
    return vcombine_u8(vld1_u8(rows[0] + step), vld1_u8(rows[1] + step));
  }

  HWY_INLINE static Weights right(const int8_t* weights) {
    return {vld1q_s8(weights), vld1q_s8(weights + kByteLanes)};
  }

  HWY_INLINE static Sums add(Sums sums, uint8x16_t input, Weights weights) {
    return {vusmmlaq_s32(sums.low, input, weights.low),
            vusmmlaq_s32(sums.high, input, weights.high)};
  }
};

#elif HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_DOTPROD)

struct Dot : RowDot {
  using Element = int8_t;
  static constexpr int kInputOffset = 128;
  static constexpr int kDepth = 8;
  static constexpr int kGroup = 4;
  static constexpr int kPanelVectors = 3;
  static constexpr int kMostSums = 18;

  struct Weights {
    int8x16_t first;
    int8x16_t second;
  };

  HWY_INLINE static int8x8_t left(const Element* const* rows, int64_t step) {
    return vld1_s8(rows[0] + step);
  }

  HWY_INLINE static Weights right(const int8_t* weights) {
    return {vld1q_s8(weights), vld1q_s8(weights + kByteLanes)};
  }

  HWY_INLINE static Sums add(Sums sums, int8x8_t input, Weights weights) {
    const int32x4_t half = vdotq_lane_s32(sums.raw, weights.first, input, 0);
    return Ints(vdotq_lane_s32(half, weights.second, input, 1));
  }
};

#elif HWY_TARGET == HWY_NEON

using Dot = WideDot<int8_t>;

#else

struct Dot : RowDot {
  using Element = uint8_t;
  static constexpr int kInputOffset = 0;
  static constexpr int kDepth = 1;
  static constexpr int kGroup = 1;
  static constexpr int kPanelVectors = 4;
  static constexpr int kMostSums = 8;

  HWY_INLINE static int32_t left(const Element* const* rows, int64_t step) { return rows[0][step]; }
  HWY_INLINE static int32_t right(const int8_t* weights) { return *weights; }

  HWY_INLINE static Sums add(Sums sums, int32_t input, int32_t weight) {
    return hn::Add(sums, Ints(input * weight));
  }
};

#endif

/// Where a weight lies in a panel of `width` columns.
template <typename AnyDot>
constexpr uint64_t packedIndex(uint64_t step, uint64_t column, uint64_t width) {
  constexpr int kDepth = AnyDot::kDepth;
  constexpr int kGroup = AnyDot::kGroup;
  return (step / kDepth * width + column / kLanes * kLanes) * kDepth +
         (step % kDepth / kGroup * kLanes + column % kLanes) * kGroup + step % kGroup;
}

}  // namespace linnet::kernels::LINNET_BUILD
