/// Transcendental functions on vectors. Each gives NaN for NaN, and its limit at an infinity.
/// The coefficients are minimax fits, lowest power first, and tests hold the stated bounds.
#pragma once

#include "backend/cpu/kernels/simd/vector.h"
#include "base/activation.h"

namespace linnet::kernels::LINNET_BUILD {

inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kLog2OfE = 1.44269504f;

/// max(value, bound), which keeps a NaN in `value`. Highway's Max does so on some targets only.
HWY_INLINE Vector atLeast(Vector value, Vector bound) {
#if HWY_TARGET == HWY_SCALAR
  return hn::IfThenElse(hn::Lt(value, bound), bound, value);
#elif HWY_ARCH_X86
  return hn::Max(bound, value);
#else
  return Vector(vmaxq_f32(value.raw, bound.raw));
#endif
}

/// min(value, bound), which keeps a NaN in `value`.
HWY_INLINE Vector atMost(Vector value, Vector bound) {
#if HWY_TARGET == HWY_SCALAR
  return hn::IfThenElse(hn::Gt(value, bound), bound, value);
#elif HWY_ARCH_X86
  return hn::Min(bound, value);
#else
  return Vector(vminq_f32(value.raw, bound.raw));
#endif
}

HWY_INLINE Vector clampTo(Vector value, Vector low, Vector high) {
  return atMost(atLeast(value, low), high);
}

/// The larger of two values, or NaN if either is.
HWY_INLINE Vector larger(Vector left, Vector right) {
  if constexpr (HWY_ARCH_X86 && kLanes > 1 && !kIsAvx512) {
    // A mask of all ones is itself a NaN, and is cheaper to apply than a blend.
    return hn::Or(atLeast(left, right), hn::VecFromMask(kFloats, hn::IsNaN(right)));
  } else {
    return hn::IfThenElse(hn::Eq(right, right), atLeast(left, right), right);
  }
}

/// first + rest[0] * x + rest[1] * x^2 + ...
template <typename... Rest>
HWY_INLINE Vector polynomial([[maybe_unused]] Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// 2^x for x in [-0.5, 0.5], within 1e-7 before rounding.
HWY_INLINE Vector exp2OfFraction(Vector x) {
  return polynomial(x, 1.0f, 0.693147004f, 0.240222424f, 0.0555073358f, 0.00967151765f,
                    0.00132647424f);
}

/// Adding this rounds a small float to an integer, and leaves in the sum's low bits the exponent
/// field of 2 to that power.
inline constexpr float kExponentRounder = 0x1.8p23f + 127;

/// 2^n from n + kExponentRounder: 0 for n = -127, and infinity for n = 128.
HWY_INLINE Vector powerOfTwo(Vector rounded) {
  const hn::RebindToUnsigned<FloatTag> words;
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(words, rounded)));
}

/// 2^(x + kShift) for a power up to 127, and exactly 0 from -150 down. Results below 2^-126 may be
/// 0. The shift adds no rounding.
template <int kShift = 0>
HWY_INLINE Vector exp2Bounded(Vector x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  static_assert(kShift == 0);
  // Not vreduceps, which on Zen 5 waits for the last value of its destination.
  const Vector bounded = atLeast(x, splat(-151));
  const Vector whole = hn::Round(bounded);
  return Vector{_mm512_scalef_ps(exp2OfFraction(hn::Sub(bounded, whole)).raw, whole.raw)};
#else
  const Vector rounder = splat(kExponentRounder + kShift);
  const Vector bounded = atLeast(x, splat(-127 - kShift));
  const Vector rounded = hn::Add(bounded, rounder);
  const Vector fraction = hn::Sub(bounded, hn::Sub(rounded, rounder));
  return hn::Mul(exp2OfFraction(fraction), powerOfTwo(rounded));
#endif
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// Where a vector can be a table, a power is rounded to a fraction rather than to an integer. Less
// of it is then left over, so a lookup takes the place of two or three terms of the polynomial.

/// 2^(i / 32)
alignas(64) inline constexpr float kFractionalPowers[32] = {
    1.0f,        1.0218972f,  1.04427373f, 1.06714046f, 1.09050775f, 1.1143868f,  1.13878858f,
    1.1637249f,  1.18920708f, 1.21524739f, 1.24185777f, 1.26905096f, 1.29683959f, 1.32523668f,
    1.35425556f, 1.38390994f, 1.41421354f, 1.44518077f, 1.47682619f, 1.50916445f, 1.54221082f,
    1.5759809f,  1.61049032f, 1.64575553f, 1.68179286f, 1.71861935f, 1.75625217f, 1.79470909f,
    1.8340081f,  1.87416768f, 1.91520655f, 1.95714414f};

/// Adding this rounds a small float to a multiple of 1/32 with AVX-512 and of 1/8 with AVX2, and
/// leaves that many of them in the sum's low bits.
inline constexpr float kFractionRounder = kIsAvx512 ? 0x1.8p18f : 0x1.8p20f;
#else
inline constexpr float kFractionRounder = kExponentRounder;
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// 2^(n - floor(n)) from n + kFractionRounder. The instruction scalef applies the rest of n.
HWY_INLINE Vector powerOfFraction(Vector rounded) {
  return Vector{_mm512_permutex2var_ps(load(kFractionalPowers).raw,
                                       _mm512_castps_si512(rounded.raw),
                                       load(kFractionalPowers + kLanes).raw)};
}
#elif HWY_TARGET == HWY_AVX2
/// 2^n from n + kFractionRounder, for n from -126 up to 128, which gives infinity.
HWY_INLINE Vector powerInEighths(Vector rounded) {
  const hn::RebindToSigned<FloatTag> words;
  // Shifting n to the exponent field brings its eighths along, so the table has them taken off.
  alignas(32) static constexpr auto kTable = []() consteval {
    struct {
      int32_t entries[kLanes];
    } table{};
    for (int64_t eighths = 0; eighths < kLanes; ++eighths) {
      table.entries[eighths] = __builtin_bit_cast(int32_t, kFractionalPowers[4 * eighths]) -
                               static_cast<int32_t>(eighths << 20);
    }
    return table;
  }
  ();
  const auto bits = hn::BitCast(words, rounded);
  const decltype(bits) entry{
      _mm256_permutevar8x32_epi32(hn::Load(words, kTable.entries).raw, bits.raw)};
  return hn::BitCast(kFloats, hn::Add(entry, hn::ShiftLeft<20>(bits)));
}
#endif

/// e^x for any x, with a relative error under 3e-7.
HWY_INLINE Vector exponential(Vector x) {
  const Vector bounded = clampTo(x, splat(-105), splat(89));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const Vector rounded = hn::MulAdd(bounded, splat(kLog2OfE), splat(kFractionRounder));
  const Vector power = hn::Sub(rounded, splat(kFractionRounder));
  // ln 2 in two parts.
  Vector rest = hn::NegMulAdd(power, splat(0.693147182f), bounded);
  rest = hn::NegMulAdd(power, splat(-1.90465421e-9f), rest);
#endif
#if HWY_TARGET == HWY_AVX2
  // The power may be out of range when the result is not, so 2^32 of it is applied last.
  const Vector last = hn::IfNegativeThenElse(x, splat(0x1p-32f), splat(0x1p32f));
  const Vector entry = powerInEighths(hn::Sub(rounded, hn::CopySignToAbs(splat(32), x)));
  const Vector series = polynomial(rest, 1.0f, 0.500065f, 0.166678f);
  return hn::Mul(hn::MulAdd(hn::Mul(entry, rest), series, entry), last);
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const Vector entry = powerOfFraction(rounded);
  const Vector mantissa =
      hn::MulAdd(hn::Mul(entry, rest), polynomial(rest, 1.0000147f, 0.5f), entry);
  return Vector{_mm512_scalef_ps(mantissa.raw, power.raw)};
#else
  const Vector rounder = splat(kExponentRounder);
  const Vector whole = hn::Sub(hn::MulAdd(bounded, splat(kLog2OfE), rounder), rounder);
  // ln 2 in two parts. The first is short enough for its product to be exact.
  Vector rest = hn::NegMulAdd(whole, splat(0.693359375f), bounded);
  rest = hn::NegMulAdd(whole, splat(-2.12194440e-4f), rest);
  const Vector mantissa = exp2OfFraction(hn::Mul(rest, splat(kLog2OfE)));
  // Two factors, since 2^whole may be out of range when the result is not.
  const Vector half = hn::MulAdd(whole, splat(0.5f), rounder);
  const Vector otherHalf = hn::Add(hn::Sub(whole, hn::Sub(half, rounder)), rounder);
  return hn::Mul(hn::Mul(mantissa, powerOfTwo(half)), powerOfTwo(otherHalf));
#endif
}

/// e^x - 1 with a relative error under 1e-6, also where e^x is near 1.
HWY_INLINE Vector exponentialLessOne(Vector x) {
  const Vector series =
      polynomial(x, 1.0f, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.4f)), hn::Mul(x, series),
                        hn::Sub(exponential(x), splat(1)));
}

/// numerator / (1 + e^-x)
HWY_INLINE Vector logistic(Vector numerator, Vector x) {
  const Vector slope = splat(-kLog2OfE);
  // Bounding x, and not the power, lets each use of the power be one multiply-add.
  const Vector bounded = clampTo(x, splat(-128 / kLog2OfE), splat(126 / kLog2OfE));
  const Vector rounded = hn::MulAdd(bounded, slope, splat(kFractionRounder));
  const Vector power = hn::Sub(rounded, splat(kFractionRounder));
  const Vector rest = hn::MulSub(bounded, slope, power);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const Vector scale{_mm512_scalef_ps(powerOfFraction(rounded).raw, power.raw)};
  const Vector factor = polynomial(rest, 1.0f, 0.693157f, 0.240228f);
#elif HWY_TARGET == HWY_AVX2
  const Vector scale = powerInEighths(rounded);
  const Vector factor = polynomial(rest, 1.0f, 0.693147182f, 0.2402577f, 0.0555041f);
#else
  const Vector scale = powerOfTwo(rounded);
  const Vector factor = exp2OfFraction(rest);
#endif
  return hn::Div(numerator, hn::MulAdd(factor, scale, splat(1)));
}

/// With a relative error under 4e-7 + 1e-7 |x|.
HWY_INLINE Vector sigmoid(Vector x) {
  return logistic(splat(1), x);
}

/// With a relative error under 6e-7. Past the end of the fit the quotient grows, and is clamped.
HWY_INLINE Vector hyperbolicTangent(Vector x) {
  const Vector square = atMost(hn::Mul(x, x), splat(8.7f * 8.7f));
  const Vector top =
      polynomial(square, 1.0f, 0.134032071f, 0.00352192833f, 2.10435901e-05f, 1.39618423e-08f);
  const Vector bottom =
      polynomial(square, 1.0f, 0.467365324f, 0.025977185f, 0.000332873984f, 8.02379702e-07f);
  return clampTo(hn::Div(hn::Mul(x, top), bottom), splat(-1), splat(1));
}

/// With a relative error under 6e-7, in the same way.
HWY_INLINE Vector errorFunction(Vector x) {
  const Vector square = atMost(hn::Mul(x, x), splat(3.92f * 3.92f));
  const Vector top = polynomial(square, 1.12837923f, 0.189880267f, 0.0526793897f, 0.00374286575f,
                                0.000284338865f, 2.05386641e-06f);
  const Vector bottom = polynomial(square, 1.0f, 0.501609981f, 0.113891676f, 0.0149240596f,
                                   0.00115693652f, 3.810208e-05f);
  return clampTo(hn::Div(hn::Mul(x, top), bottom), splat(-1), splat(1));
}

/// x * P(x) for a symmetric distribution P, as max(x, 0) - |x| * P(-|x|). The eighth root of that
/// tail is close to a short polynomial, so no division is needed. The fit is zero at `end`.
template <typename... Coefficients>
HWY_INLINE Vector gateByTail(Vector x, float end, Coefficients... rootOfTail) {
  const Vector distance = atMost(hn::Abs(x), splat(end));
  const Vector root = polynomial(distance, rootOfTail...);
  const Vector square = hn::Mul(root, root);
  const Vector fourth = hn::Mul(square, square);
  return hn::NegMulAdd(hn::Mul(distance, fourth), fourth, atLeast(x, zero()));
}

/// The exact form, with an error under 1e-6 * max(1, x).
HWY_INLINE Vector gelu(Vector x) {
  return gateByTail(x, 7.5f, 0.917004049f, -0.0914669707f, -0.0318558998f, -0.0008504375f,
                    0.00170698168f, -8.40938301e-05f, -2.40355857e-05f, 2.09169684e-06f);
}

/// The form with tanh, within the same bound.
HWY_INLINE Vector geluTanh(Vector x) {
  return gateByTail(x, 5.875f, 0.917004049f, -0.091465883f, -0.0318619274f, -0.000753670756f,
                    0.00168974581f, 2.61804289e-05f, -0.000142071076f, 3.35612422e-05f,
                    -2.5288407e-06f);
}

/// Calls `body(function)` once, where `function` maps a Vector as the activation says. The body is
/// compiled for every kind, so keep it to a small loop.
template <typename Body>
HWY_INLINE void withActivation(const Activation& activation, Body body) {
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  const auto hardSigmoid = [=](Vector x) LINNET_INLINE {
    return clampTo(hn::MulAdd(x, alpha, beta), zero(), splat(1));
  };
  switch (activation.kind) {
    case Activation::Kind::kNone:
      return body([](Vector x) LINNET_INLINE { return x; });
    case Activation::Kind::kClamp:
      return body([=](Vector x) LINNET_INLINE { return clampTo(x, alpha, beta); });
    case Activation::Kind::kLeakyRelu:
      return body([=](Vector x) LINNET_INLINE {
        return hn::IfThenElse(hn::Lt(x, zero()), hn::Mul(x, alpha), x);
      });
    case Activation::Kind::kHardSigmoid:
      return body(hardSigmoid);
    case Activation::Kind::kHardSwish:
      return body([=](Vector x) LINNET_INLINE { return hn::Mul(x, hardSigmoid(x)); });
    case Activation::Kind::kSigmoid:
      return body([](Vector x) LINNET_INLINE { return sigmoid(x); });
    case Activation::Kind::kSilu:
      if (activation.alpha == 1) {
        return body([](Vector x) LINNET_INLINE { return logistic(x, x); });
      }
      return body([=](Vector x) LINNET_INLINE { return logistic(x, hn::Mul(x, alpha)); });
    case Activation::Kind::kTanh:
      return body([](Vector x) LINNET_INLINE { return hyperbolicTangent(x); });
    case Activation::Kind::kGelu:
      return body([](Vector x) LINNET_INLINE { return gelu(x); });
    case Activation::Kind::kGeluTanh:
      return body([](Vector x) LINNET_INLINE { return geluTanh(x); });
  }
}

}  // namespace linnet::kernels::LINNET_BUILD
