#include "backend/cpu/kernels/simd/half_pack.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

/// Drops the low bits of a float's encoding, rounding to nearest, ties to even.
template <int kBits>
HWY_INLINE Words dropLowBits(Vector value) {
  const Words bits = hn::BitCast(kWords, value);
  const Words odd = hn::And(hn::ShiftRight<kBits>(bits), hn::Set(kWords, 1));
  const Words belowHalf = hn::Set(kWords, (1U << (kBits - 1)) - 1);
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, belowHalf), odd));
}

/// Rounding could carry some NaNs into the sign, and not this one.
HWY_INLINE Vector withPlainNan(Vector value) {
  return hn::IfThenElse(hn::Eq(value, value), value, splat(__builtin_nanf("")));
}

HWY_INLINE Words toBf16(Vector value) {
  return dropLowBits<16>(withPlainNan(value));
}

/// For a value in range. The factor gives a float the exponent field that the half float has.
HWY_INLINE Words toFp16(Vector value) {
  const Words magnitude = dropLowBits<13>(withPlainNan(hn::Mul(value, splat(0x1p-112F))));
  const Words sign = hn::ShiftLeft<15>(hn::ShiftRight<31>(hn::BitCast(kWords, value)));
  return hn::Or(hn::And(magnitude, hn::Set(kWords, 0x7FFF)), sign);
}

void chooseFp16Scales(const float* panel, int64_t depth, int64_t width, float* columnScales) {
  for (int64_t column = 0; column < width; column += kLanes) {
    Vector largest = zero();
    for (int64_t step = 0; step < depth; ++step) {
      largest = hn::Max(largest, hn::Abs(load(panel + step * width + column)));
    }
    store(fp16ScaleFor(largest), columnScales + column);
  }
}

template <Words (*kNarrow)(Vector)>
void narrowToPairs(const float* panel, int64_t depth, int64_t width, float* target,
                   const float* columnScales) {
  for (int64_t column = 0; column < width; column += kLanes) {
    const Vector inverse = hn::Div(splat(1), load(columnScales + column));
    for (int64_t step = 0; step < depth; step += 2) {
      const float* source = panel + step * width + column;
      const Words first = kNarrow(hn::Mul(load(source), inverse));
      const Words second = kNarrow(hn::Mul(load(source + width), inverse));
      store(hn::BitCast(kFloats, hn::Or(first, hn::ShiftLeft<16>(second))),
            target + step / 2 * width + column);
    }
  }
}

}  // namespace

void narrowToFp16Steps(const float* panel, int64_t depth, int64_t width, float* target,
                       float* columnScales) {
  const hn::Rebind<uint16_t, FloatTag> halves;
  const hn::RebindToSigned<FloatTag> integers;
  chooseFp16Scales(panel, depth, width, columnScales);
  for (int64_t column = 0; column < width; column += kLanes) {
    const Vector inverse = hn::Div(splat(1), load(columnScales + column));
    for (int64_t step = 0; step < depth; ++step) {
      const Words narrow = toFp16(hn::Mul(load(panel + step * width + column), inverse));
      hn::StoreU(hn::DemoteTo(halves, hn::BitCast(integers, narrow)), halves,
                 reinterpret_cast<uint16_t*>(target) + step * width + column);
    }
  }
}

void narrowToFp16Pairs(const float* panel, int64_t depth, int64_t width, float* target,
                       float* columnScales) {
  chooseFp16Scales(panel, depth, width, columnScales);
  narrowToPairs<toFp16>(panel, depth, width, target, columnScales);
}

void narrowToBf16Pairs(const float* panel, int64_t depth, int64_t width, float* target,
                       float* columnScales) {
  for (int64_t column = 0; column < width; column += kLanes) {
    store(splat(1), columnScales + column);
  }
  narrowToPairs<toBf16>(panel, depth, width, target, columnScales);
}

}  // namespace linnet::kernels::LINNET_TIER
