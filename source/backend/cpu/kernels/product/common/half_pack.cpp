#include "backend/cpu/kernels/product/float_gemm.h"
#include "backend/cpu/kernels/product/half_weights.h"

namespace linnet::kernels::LINNET_BUILD {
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

/// Calls `storePair(first, second, pair, column)` with a vector of columns of two steps, divided by
/// their scales, and the place of those steps in the panel.
template <WeightFormat kFormat, typename StorePair>
HWY_INLINE void packHalves(const Weights& weights, const ProductShape& shape, int64_t columns,
                           std::byte* panel, const StorePair& storePair,
                           float size = kSummedHalves) {
  const int64_t width = wholeSteps(columns, kLanes);
  const int64_t depth = wholeSteps(shape.depth, 2);
  // A smart pointer's destructor would be shared with other builds.
  auto* wide = new float[depth * width]();
  packFloats(weights, shape, columns, reinterpret_cast<std::byte*>(wide));
  auto* target = reinterpret_cast<float*>(panel);
  constexpr bool kIsFp16 = kFormat == WeightFormat::kFloat16;
  for (int64_t column = 0; column < width; column += kLanes) {
    const auto stepAt = [&](int64_t step)
                            LINNET_INLINE { return load(&wide[step * width + column]); };
    Vector largest = zero();
    for (int64_t step = 0; kIsFp16 && step < depth; ++step) {
      largest = hn::Max(largest, hn::Abs(stepAt(step)));
    }
    const Vector scale = kIsFp16 ? fp16ScaleFor(largest, size) : splat(1);
    store(scale, target + column);
    const Vector inverse = hn::Div(splat(1), scale);
    constexpr auto kNarrow = kIsFp16 ? toFp16 : toBf16;
    for (int64_t step = 0; step < depth; step += 2) {
      storePair(kNarrow(hn::Mul(stepAt(step), inverse)),
                kNarrow(hn::Mul(stepAt(step + 1), inverse)), target + (1 + step / 2) * width,
                column);
    }
  }
  delete[] wide;
}

HWY_INLINE void storeInWords(Words first, Words second, float* pair, int64_t column) {
  store(hn::BitCast(kFloats, hn::Or(first, hn::ShiftLeft<16>(second))), pair + column);
}

}  // namespace

int64_t halfPanelBytes(const ProductShape& shape, int64_t width) {
  return (1 + (shape.depth + 1) / 2) * width * int64_t{sizeof(float)};
}

void packFp16Pairs(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel) {
  packHalves<WeightFormat::kFloat16>(weights, shape, columns, panel, storeInWords);
}

void packBf16Pairs(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel) {
  packHalves<WeightFormat::kBFloat16>(weights, shape, columns, panel, storeInWords);
}

void packFp16Steps(const Weights& weights, const ProductShape& shape, int64_t columns,
                   std::byte* panel) {
  const hn::Rebind<uint16_t, FloatTag> halves;
  const hn::RebindToSigned<FloatTag> integers;
  const auto storeSteps = [&](Words first, Words second, float* pair,
                              int64_t column) LINNET_INLINE {
    uint16_t* target = reinterpret_cast<uint16_t*>(pair) + column;
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(integers, first)), halves, target);
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(integers, second)), halves,
               target + wholeSteps(columns, kLanes));
  };
  packHalves<WeightFormat::kFloat16>(weights, shape, columns, panel, storeSteps, kWidenedHalves);
}

}  // namespace linnet::kernels::LINNET_BUILD
