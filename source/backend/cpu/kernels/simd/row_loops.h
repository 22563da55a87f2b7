/// Loops over a row of floats, with the last partial vector handled once for all kernels.
#pragma once

#include "backend/cpu/kernels/simd/math.h"

namespace linnet::kernels::LINNET_BUILD {

/// Without the instructions for them, Highway's conversions neither round nor keep infinities.
inline constexpr bool kConvertsHalves = kLanes > 1 && (HWY_ARCH_ARM_A64 || kLanes >= 8);
inline constexpr hn::Rebind<hwy::float16_t, FloatTag> kHalfFloats;

/// Reads and writes a whole vector at `index` of any array.
struct WholeVector {
  int64_t index;

  HWY_INLINE Vector read(const float* row) const { return load(row + index); }
  HWY_INLINE Vector read(const hwy::float16_t* row) const {
    return hn::PromoteTo(kFloats, hn::LoadU(kHalfFloats, row + index));
  }
  HWY_INLINE void write(Vector value, float* row) const { store(value, row + index); }
  HWY_INLINE static Vector padded(Vector value, Vector /*padding*/) { return value; }
};

/// Does so for the first `count` lanes.
struct PartialVector {
  int64_t index;
  int64_t count;

  HWY_INLINE Vector read(const float* row) const { return loadFirst(row + index, count); }
  HWY_INLINE void write(Vector value, float* row) const { storeFirst(value, row + index, count); }

  /// The value, with `padding` in the lanes past the end.
  HWY_INLINE Vector padded(Vector value, Vector padding) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), value, padding);
  }
};

/// Calls `body(place)` with the WholeVectors, and then the PartialVector, that cover a row.
template <typename Body>
HWY_INLINE void forEachVector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    body(WholeVector{index});
  }
  if (kLanes > 1 && index < count) {
    body(PartialVector{index, count - index});
  }
}

/// Combines `term(place)` over a row, lane by lane. Four chains hide the latency of `combine`.
template <typename Term, typename Combine>
HWY_INLINE Vector foldVectors(int64_t count, Vector identity, const Term& term,
                              const Combine& combine) {
  constexpr int64_t kChains = 4;
  Vector chains[kChains] = {identity, identity, identity, identity};
  int64_t index = 0;
  for (; index + kChains * kLanes <= count; index += kChains * kLanes) {
    unroll<kChains>([&](auto chain) LINNET_INLINE {
      chains[chain] = combine(chains[chain], term(WholeVector{index + chain * int64_t{kLanes}}));
    });
  }
  for (; index + kLanes <= count; index += kLanes) {
    chains[0] = combine(chains[0], term(WholeVector{index}));
  }
  if (kLanes > 1 && index < count) {
    const PartialVector place{index, count - index};
    chains[1] = combine(chains[1], place.padded(term(place), identity));
  }
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

/// The sum of `term(place)` over a row, in every lane.
template <typename Term>
HWY_INLINE Vector sumOver(int64_t count, const Term& term) {
  const auto add = [](Vector left, Vector right) LINNET_INLINE { return hn::Add(left, right); };
  return hn::SumOfLanes(kFloats, foldVectors(count, zero(), term, add));
}

}  // namespace linnet::kernels::LINNET_BUILD
