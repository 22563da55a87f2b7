/// Vectors of any element type, and the steps from one type to another.
#pragma once

#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_BUILD {

template <typename T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;
using Doubles = VectorOf<double>;

/// The vector with as many lanes as V, of the type T.
template <typename T, typename V>
using LanesLike = hn::Vec<hn::Rebind<T, hn::DFromV<V>>>;

template <typename V>
HWY_INLINE V splatAs(hn::TFromV<V> value) {
  return hn::Set(hn::DFromV<V>(), value);
}

/// The same bits as another type of the same width.
template <typename To, typename V>
HWY_INLINE LanesLike<To, V> bitsAs(V value) {
  return hn::BitCast(hn::Rebind<To, hn::DFromV<V>>(), value);
}

/// Each lane cut to a narrower type. Both types are unsigned.
template <typename To, typename V>
HWY_INLINE LanesLike<To, V> lowBits(V value) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 && !defined(LINNET_EMULATED)
  // One instruction makes bytes, where Highway takes several.
  if constexpr (sizeof(To) == 1 && std::is_same_v<V, VectorOf<uint32_t>>) {
    return {_mm512_maskz_cvtepi32_epi8(0xFFFF, value.raw)};
  } else if constexpr (sizeof(To) == 1 && std::is_same_v<V, VectorOf<uint64_t>>) {
    return {_mm512_maskz_cvtepi64_epi8(0xFF, value.raw)};
  }
#elif HWY_TARGET == HWY_AVX2
  // Highway permutes across the halves of the vector, which Zen 3 does at half the rate.
  if constexpr (sizeof(To) == 4 && std::is_same_v<V, VectorOf<uint64_t>>) {
    const hn::Full128<uint32_t> half;
    const auto words = hn::BitCast(hn::Full256<uint32_t>(), value);
    return hn::ConcatEven(half, hn::UpperHalf(half, words), hn::LowerHalf(half, words));
  }
#endif
  return hn::TruncateTo(hn::Rebind<To, hn::DFromV<V>>(), value);
}

/// A static_cast of each lane. Between floats and integers, the values must fit in int32 as well as
/// in the target.
template <typename To, typename V>
HWY_INLINE LanesLike<To, V> convertLanes(V value) {
  using From = hn::TFromV<V>;
  const hn::Rebind<To, hn::DFromV<V>> target;
  constexpr bool kIntegers = std::is_integral_v<From> && std::is_integral_v<To>;
  constexpr bool kFloatsOnly = !std::is_integral_v<From> && !std::is_integral_v<To>;
  constexpr bool kHasInt32 = std::is_same_v<From, int32_t> || std::is_same_v<To, int32_t>;
  if constexpr (kLanes == 1) {
    // Highway's scalar conversions treat infinities in their own way.
    return hn::Set(target, static_cast<To>(hn::GetLane(value)));
  } else if constexpr (std::is_same_v<From, To> || (kIntegers && sizeof(To) == sizeof(From))) {
    return bitsAs<To>(value);
  } else if constexpr (kIntegers && sizeof(To) < sizeof(From)) {
    return bitsAs<To>(lowBits<hwy::MakeUnsigned<To>>(bitsAs<hwy::MakeUnsigned<From>>(value)));
  } else if constexpr (kIntegers && (sizeof(To) < 8 || sizeof(From) == 4)) {
    using Wide =
        std::conditional_t<std::is_signed_v<From>, hwy::MakeSigned<To>, hwy::MakeUnsigned<To>>;
    return bitsAs<To>(hn::PromoteTo(hn::Rebind<Wide, hn::DFromV<V>>(), value));
  } else if constexpr (!kFloatsOnly && !kHasInt32) {
    return convertLanes<To>(convertLanes<int32_t>(value));
  } else if constexpr (std::is_same_v<To, int32_t> &&
                       sizeof(hn::Zero(target).raw) == hn::MaxLanes(target) * sizeof(To) &&
                       sizeof(value.raw) == hn::MaxLanes(target) * sizeof(From)) {
    // Highway's conversion spends more instructions on values that do not fit.
    using Lanes [[gnu::vector_size(sizeof(hn::Zero(target).raw))]] = To;
    return LanesLike<To, V>{__builtin_bit_cast(decltype(hn::Zero(target).raw),
                                               __builtin_convertvector(value.raw, Lanes))};
  } else if constexpr (sizeof(To) == sizeof(From)) {
    return hn::ConvertTo(target, value);
  } else if constexpr (sizeof(To) > sizeof(From)) {
    return hn::PromoteTo(target, value);
  } else {
    return hn::DemoteTo(target, value);
  }
}

/// Whether each lane would fit in int32 even if it were negated. NaN does not.
template <typename V>
HWY_INLINE auto fitsInt32(V value) {
  using T = hn::TFromV<V>;
  const V top = splatAs<V>(static_cast<T>(INT32_MAX));
  if constexpr (std::is_unsigned_v<T>) {
    return hn::Lt(value, top);
  } else if constexpr (std::is_floating_point_v<T>) {
    return hn::Lt(hn::Abs(value), top);
  } else {
    return hn::And(hn::Lt(value, top), hn::Gt(value, splatAs<V>(static_cast<T>(INT32_MIN))));
  }
}

/// Applies a scalar function to each pair of lanes. It is the slow path for the rare values that a
/// vector formula does not cover, so it stays out of the caller's loop.
template <typename To, typename V, typename Function>
HWY_NOINLINE HWY_FLATTEN void storeByLanes(V left, V right, Function function, To* results) {
  constexpr hn::DFromV<V> kTag;
  constexpr size_t kCount = hn::MaxLanes(kTag);
  hn::TFromV<V> lefts[kCount];
  hn::TFromV<V> rights[kCount];
  hn::StoreU(left, kTag, lefts);
  hn::StoreU(right, kTag, rights);
  for (size_t lane = 0; lane < kCount; ++lane) {
    results[lane] = function(lefts[lane], rights[lane]);
  }
}

template <typename To, typename V, typename Function>
HWY_INLINE LanesLike<To, V> byLanes(V left, V right, Function function) {
  constexpr hn::Rebind<To, hn::DFromV<V>> kTag;
  To results[hn::MaxLanes(kTag)];
  storeByLanes(left, right, function, results);
  return hn::LoadU(kTag, results);
}

template <typename To, typename V, typename Function>
HWY_INLINE LanesLike<To, V> byLanes(V value, Function function) {
  return byLanes<To>(value, value, [function](auto lane, auto) { return function(lane); });
}

}  // namespace linnet::kernels::LINNET_BUILD
