/// Lets the AVX-512 and VNNI builds of the kernels compile for a CPU that has only AVX2.
///
/// This header is included ahead of each of their files. The compiler's own header declares every
/// intrinsic, so all of Highway's AVX-512 target parses. Macros then turn each one that the kernels
/// use into a call of an emulation: SIMDe's where it has an exact one, and otherwise one below. An
/// intrinsic that has neither stops the build with "target specific option mismatch" and its name.
#pragma once
#pragma GCC system_header

#include <hwy/base.h>
#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

// Inlined into unrolled kernels, the emulations would take many minutes to compile.
#define SIMDE_NO_INLINE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// Highway would otherwise allow the compiler the real instructions.
#undef HWY_PUSH_ATTRIBUTES
#undef HWY_POP_ATTRIBUTES
#define HWY_PUSH_ATTRIBUTES(targets)
#define HWY_POP_ATTRIBUTES

// These come after SIMDe, which would take them to mean that the instructions exist.
#if defined(EMULATE_avx512f)
#define HWY_BASELINE_TARGETS HWY_AVX3
#endif
#if defined(EMULATE_avx512vnni)
#define __AVX512VNNI__ 1
#endif
#if defined(EMULATE_avx512bf16)
#define __AVX512BF16__ 1
#endif
#if defined(EMULATE_avxvnni)
#define __AVXVNNI__ 1
#endif

namespace linnet::emulation {

template <typename Lane, int kCount>
using Lanes [[gnu::vector_size(sizeof(Lane) * kCount)]] = Lane;

template <typename Lane, typename Vector>
auto lanesOf(Vector vector) {
  return reinterpret_cast<Lanes<Lane, sizeof(Vector) / sizeof(Lane)>>(vector);
}

/// A vector whose lane i is `laneAt(i)`.
template <typename Vector, typename Lane, typename LaneAt>
Vector generate(const LaneAt& laneAt) {
  auto lanes = lanesOf<Lane>(Vector{});
  for (size_t lane = 0; lane < sizeof(Vector) / sizeof(Lane); ++lane) {
    lanes[lane] = laneAt(lane);
  }
  return reinterpret_cast<Vector>(lanes);
}

/// As the hardware does, this touches no memory outside the mask.
template <typename Vector, typename Lane>
[[gnu::noinline]] Vector maskedLoad(uint64_t mask, const void* source) {
  return generate<Vector, Lane>([&](size_t lane) {
    Lane value = 0;
    if ((mask >> lane & 1) != 0) {
      std::memcpy(&value, static_cast<const char*>(source) + lane * sizeof(Lane), sizeof(Lane));
    }
    return value;
  });
}

template <typename Lane, typename Vector>
[[gnu::noinline]] void maskedStore(void* target, uint64_t mask, Vector vector) {
  for (size_t lane = 0; lane < sizeof(Vector) / sizeof(Lane); ++lane) {
    if ((mask >> lane & 1) != 0) {
      const Lane value = lanesOf<Lane>(vector)[lane];
      std::memcpy(static_cast<char*>(target) + lane * sizeof(Lane), &value, sizeof(Lane));
    }
  }
}

template <typename Vector>
[[gnu::noinline]] Vector gather(__m512i indices, const void* base, int64_t scale) {
  return generate<Vector, int32_t>([&](size_t lane) {
    const char* source = static_cast<const char*>(base) + lanesOf<int32_t>(indices)[lane] * scale;
    int32_t value = 0;
    std::memcpy(&value, source, sizeof(value));
    return value;
  });
}

template <typename Result, typename To, typename From, typename Vector>
[[gnu::noinline]] Result convert(Vector vector) {
  return generate<Result, To>([&](size_t lane) { return lanesOf<From>(vector)[lane]; });
}

template <typename Mask, typename Lane, typename Comparison, typename Vector>
[[gnu::noinline]] Mask compare(Vector left, Vector right) {
  Mask mask = 0;
  for (size_t lane = 0; lane < sizeof(Vector) / sizeof(Lane); ++lane) {
    mask |= Mask{Comparison()(lanesOf<Lane>(left)[lane], lanesOf<Lane>(right)[lane])} << lane;
  }
  return mask;
}

/// A distance that is too long leaves only the sign.
template <typename Lane>
[[gnu::noinline]] __m512i shiftRight(__m512i values, __m512i distances) {
  using Distance = std::make_unsigned_t<Lane>;
  return generate<__m512i, Lane>([&](size_t lane) {
    const Distance distance = lanesOf<Distance>(distances)[lane];
    return lanesOf<Lane>(values)[lane] >> std::min<Distance>(distance, 8 * sizeof(Lane) - 1);
  });
}

/// Applies an AVX2 instruction to each half of a vector.
template <typename Result, typename Half, typename Vector, typename Function>
[[gnu::noinline]] Result onHalves(Vector vector, const Function& function) {
  struct Halves {
    Half low, high;
  };
  const auto halves = __builtin_bit_cast(Halves, vector);
  const decltype(function(halves.low)) results[] = {function(halves.low), function(halves.high)};
  return __builtin_bit_cast(Result, results);
}

/// Combines the upper half of the lanes with the lower until one is left.
template <typename Lane, typename Vector, typename Combine>
[[gnu::noinline]] Lane reduce(Vector vector, const Combine& combine) {
  auto lanes = lanesOf<Lane>(vector);
  for (size_t half = sizeof(Vector) / sizeof(Lane) / 2; half > 0; half /= 2) {
    for (size_t lane = 0; lane < half; ++lane) {
      lanes[lane] = combine(Lane{lanes[lane + half]}, Lane{lanes[lane]});
    }
  }
  return lanes[0];
}

// If either is NaN, x86 gives the second.
inline constexpr auto kLarger = [](auto left, auto right) { return left > right ? left : right; };
inline constexpr auto kSmaller = [](auto left, auto right) { return left < right ? left : right; };

/// Two of the first vector's four 128-bit parts, and then two of the second's.
[[gnu::noinline]] inline __m512 shuffleQuarters(__m512 first, __m512 second, int choices) {
  return generate<__m512, float>([&](size_t lane) {
    const size_t quarter = choices >> (lane / 4 * 2) & 3;
    return (lane < 8 ? first : second)[quarter * 4 + lane % 4];
  });
}

/// values * 2^floor(powers). SIMDe's overflows in the power where the product would not.
[[gnu::noinline]] inline __m512 scaleByPowers(__m512 values, __m512 powers) {
  return generate<__m512, float>([&](size_t lane) {
    const float power = powers[lane];
    if (std::isnan(values[lane]) && std::isinf(power)) {
      return std::exp2(power);
    }
    if (!std::isfinite(power)) {
      return values[lane] * std::exp2(power);
    }
    // No float survives a power of 2^300 in either direction.
    const int whole = static_cast<int>(std::clamp(std::floor(power), -300.0F, 300.0F));
    return std::ldexp(values[lane], whole);
  });
}

/// Rounds ties to even, keeps NaN, and takes a subnormal as zero.
[[gnu::noinline]] inline __m256bh toBfloat16(__m512 values) {
  return generate<__m256bh, uint16_t>([&](size_t lane) -> uint16_t {
    const uint32_t bits = lanesOf<uint32_t>(values)[lane];
    if (std::isnan(values[lane])) {
      return bits >> 16 | 0x40;
    }
    const bool isSubnormal = (bits & 0x7F800000) == 0;
    return isSubnormal ? bits >> 16 & 0x8000 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  });
}

/// Adds the product of the odd members of each pair, and then that of the even ones.
[[gnu::noinline]] inline __m512 addBfloat16Products(__m512 sums, __m512bh left, __m512bh right) {
  const auto odd = [](__m512bh pairs) { return __m512(lanesOf<uint32_t>(pairs) & 0xFFFF0000); };
  const auto even = [](__m512bh pairs) { return __m512(lanesOf<uint32_t>(pairs) << 16); };
  return _mm512_fmadd_ps(even(left), even(right), _mm512_fmadd_ps(odd(left), odd(right), sums));
}

}  // namespace linnet::emulation

#define EMULATED linnet::emulation
#define ON_HALVES(Result, Half, vector, expression) \
  EMULATED::onHalves<Result, Half>(vector, [&](Half half) { return expression; })

#define _mm_maskz_loadu_epi8 EMULATED::maskedLoad<__m128i, int8_t>
#define _mm256_maskz_loadu_epi8 EMULATED::maskedLoad<__m256i, int8_t>
#define _mm512_maskz_loadu_epi8 EMULATED::maskedLoad<__m512i, int8_t>
#define _mm512_maskz_loadu_epi32 EMULATED::maskedLoad<__m512i, int32_t>
#define _mm512_maskz_loadu_epi64 EMULATED::maskedLoad<__m512i, int64_t>
#define _mm512_maskz_loadu_ps EMULATED::maskedLoad<__m512, int32_t>
#define _mm512_maskz_loadu_pd EMULATED::maskedLoad<__m512d, int64_t>
#define _mm512_mask_storeu_epi8 EMULATED::maskedStore<int8_t>
#define _mm512_mask_storeu_epi32 EMULATED::maskedStore<int32_t>
#define _mm512_mask_storeu_epi64 EMULATED::maskedStore<int64_t>
#define _mm512_mask_storeu_ps EMULATED::maskedStore<int32_t>
#define _mm512_mask_storeu_pd EMULATED::maskedStore<int64_t>
#define _mm512_i32gather_epi32 EMULATED::gather<__m512i>
#define _mm512_i32gather_ps EMULATED::gather<__m512>

#define _mm512_cvtepi8_epi32 EMULATED::convert<__m512i, int32_t, int8_t>
#define _mm512_cvtepu8_epi16 EMULATED::convert<__m512i, int16_t, uint8_t>
#define _mm512_cvtepu8_epi32 EMULATED::convert<__m512i, int32_t, uint8_t>
#define _mm512_cvtepu16_epi32 EMULATED::convert<__m512i, int32_t, uint16_t>
#define _mm512_cvtepi32_ps EMULATED::convert<__m512, float, int32_t>
#define _mm512_cvtepi16_epi32 EMULATED::convert<__m512i, int32_t, int16_t>
#define _mm512_cvtepi32_epi64 EMULATED::convert<__m512i, int64_t, int32_t>
#define _mm512_cvtepu32_epi64 EMULATED::convert<__m512i, int64_t, uint32_t>
#define _mm512_cvtepi32_pd EMULATED::convert<__m512d, double, int32_t>
#define _mm512_cvtepi64_pd EMULATED::convert<__m512d, double, int64_t>
#define _mm512_cvtps_pd EMULATED::convert<__m512d, double, float>
#define _mm512_cvtpd_ps EMULATED::convert<__m256, float, double>
#define _mm512_cvttpd_epi32(v) ON_HALVES(__m256i, __m256d, v, _mm256_cvttpd_epi32(half))
#define _mm512_cvtps_epi32(v) ON_HALVES(__m512i, __m256, v, _mm256_cvtps_epi32(half))
#define _mm512_cvttps_epi32(v) ON_HALVES(__m512i, __m256, v, _mm256_cvttps_epi32(half))
#define _mm512_cvtph_ps(v) ON_HALVES(__m512, __m128i, v, _mm256_cvtph_ps(half))
#define _mm512_cvtps_ph(v, mode) ON_HALVES(__m256i, __m256, v, _mm256_cvtps_ph(half, mode))
#define _mm512_cvtneps_pbh EMULATED::toBfloat16

#define _mm512_reduce_add_epi32(v) int32_t(EMULATED::reduce<uint32_t>(v, std::plus()))
#define _mm512_reduce_add_epi64(v) int64_t(EMULATED::reduce<uint64_t>(v, std::plus()))
#define _mm512_reduce_add_ps(v) EMULATED::reduce<float>(v, std::plus())
#define _mm512_reduce_max_epi32(v) EMULATED::reduce<int32_t>(v, EMULATED::kLarger)
#define _mm512_reduce_max_ps(v) EMULATED::reduce<float>(v, EMULATED::kLarger)
#define _mm512_reduce_min_ps(v) EMULATED::reduce<float>(v, EMULATED::kSmaller)

#define _mm512_zextps256_ps512(low) _mm512_insertf32x8(_mm512_setzero_ps(), low, 0)

#define _mm512_kand(left, right) __mmask16((left) & (right))
#define _mm512_kandn(left, right) __mmask16(~(left) & (right))
#define _mm512_kor(left, right) __mmask16((left) | (right))
#define _mm512_kxor(left, right) __mmask16((left) ^ (right))
#define _mm512_knot(mask) __mmask16(~(mask))
#define _kand_mask8(left, right) __mmask8((left) & (right))
#define _kand_mask32(left, right) __mmask32((left) & (right))
#define _kandn_mask8(left, right) __mmask8(~(left) & (right))
#define _kor_mask8(left, right) __mmask8((left) | (right))
#define _kxor_mask8(left, right) __mmask8((left) ^ (right))
#define _knot_mask8(mask) __mmask8(~(mask))
#define _knot_mask32(mask) __mmask32(~(mask))
#define _knot_mask64(mask) __mmask64(~(mask))
#define _kortestc_mask8_u8(left, right) (((left) | (right)) == 0xFF)
#define _kortestz_mask8_u8(left, right) (((left) | (right)) == 0)
#define _kortestc_mask16_u8(left, right) (((left) | (right)) == 0xFFFF)
#define _kortestz_mask16_u8(left, right) (((left) | (right)) == 0)
#define _mm256_cmpeq_epi32_mask EMULATED::compare<__mmask8, int32_t, std::equal_to<>>
#define _mm256_cmpgt_epi32_mask EMULATED::compare<__mmask8, int32_t, std::greater<>>
#define _mm512_cmpeq_epi16_mask EMULATED::compare<__mmask32, int16_t, std::equal_to<>>
#define _mm512_cmpgt_epi16_mask EMULATED::compare<__mmask32, int16_t, std::greater<>>
#define _mm512_cmpgt_epu16_mask EMULATED::compare<__mmask32, uint16_t, std::greater<>>
#define _mm512_cmpgt_epu32_mask EMULATED::compare<__mmask16, uint32_t, std::greater<>>
#define _mm512_cmpgt_epu64_mask EMULATED::compare<__mmask8, uint64_t, std::greater<>>

#define _mm512_shuffle_f32x4 EMULATED::shuffleQuarters
#define _mm512_srai_epi32(v, bits) ON_HALVES(__m512i, __m256i, v, _mm256_srai_epi32(half, bits))
#define _mm512_srav_epi32 EMULATED::shiftRight<int32_t>
#define _mm512_srav_epi64 EMULATED::shiftRight<int64_t>

// SIMDe 0.7.4 has these, but with the wrong parameters or results.
#undef _mm512_abs_pd
#undef _mm512_abs_ps
#undef _mm512_dpbf16_ps
#undef _mm512_madd_epi16
#undef _mm512_roundscale_pd
#undef _mm512_roundscale_ps
#undef _mm512_scalef_ps
#define _mm512_abs_pd(v) __m512d(EMULATED::lanesOf<int64_t>(v) & INT64_MAX)
#define _mm512_abs_ps(v) __m512(EMULATED::lanesOf<int32_t>(v) & INT32_MAX)
#define _mm512_dpbf16_ps EMULATED::addBfloat16Products
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_roundscale_pd(v, mode) ON_HALVES(__m512d, __m256d, v, _mm256_round_pd(half, mode))
#define _mm512_roundscale_ps(v, mode) ON_HALVES(__m512, __m256, v, _mm256_round_ps(half, mode))
#define _mm512_scalef_ps EMULATED::scaleByPowers
