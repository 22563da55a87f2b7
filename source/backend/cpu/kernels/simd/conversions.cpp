/// From one element type to another: casts, and quantisation with any spread of scales.
#include "backend/cpu/kernels/simd/row_loops.h"
#include "backend/cpu/kernels/simd/vector_rows.h"
#include "base/element_type.h"
#include "base/half.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

using HalfBits = LanesLike<uint16_t, Vector>;

HWY_INLINE Vector widenFloat16(HalfBits bits) {
  if constexpr (kConvertsHalves) {
    return hn::PromoteTo(kFloats, loadAs<hn::Vec<decltype(kHalfFloats)>>(&bits.raw));
  } else {
    return byLanes<float>(bits, [](uint16_t lane) { return toFloat(Float16{lane}); });
  }
}

HWY_INLINE HalfBits narrowToFloat16(Vector value) {
  if constexpr (kConvertsHalves) {
    const auto halves = hn::DemoteTo(kHalfFloats, value);
    return loadAs<HalfBits>(&halves.raw);
  } else {
    return byLanes<uint16_t>(value, [](float lane) { return toFloat16(lane).bits; });
  }
}

HWY_INLINE Vector widenBFloat16(HalfBits bits) {
  return bitsAs<float>(hn::ShiftLeft<16>(convertLanes<uint32_t>(bits)));
}

/// Ties go to even. A NaN is made quiet, so that it cannot turn into an infinity.
HWY_INLINE HalfBits narrowToBFloat16(Vector value) {
  using Words = VectorOf<uint32_t>;
  const Words bits = bitsAs<uint32_t>(value);
  const Words lastKept = hn::And(hn::ShiftRight<16>(bits), splatAs<Words>(1));
  const Words rounded = hn::Add(bits, hn::Add(lastKept, splatAs<Words>(0x7FFF)));
  const Words quiet = hn::Or(bits, splatAs<Words>(0x400000));
  const Vector chosen =
      hn::IfThenElse(hn::Eq(value, value), bitsAs<float>(rounded), bitsAs<float>(quiet));
  return convertLanes<uint16_t>(hn::ShiftRight<16>(bitsAs<uint32_t>(chosen)));
}

/// Brings floats into the range of a narrow integer. NaN gives 0.
template <typename To, typename V>
HWY_INLINE V withinRangeOf(V value) {
  // On x86, Max gives its second operand for any NaN.
  constexpr bool kNanGivesZero = std::is_unsigned_v<To> && HWY_ARCH_X86;
  const V number = kNanGivesZero ? value : hn::IfThenElseZero(hn::Eq(value, value), value);
  return hn::Min(hn::Max(number, splatAs<V>(hwy::LimitsMin<To>())),
                 splatAs<V>(hwy::LimitsMax<To>()));
}

/// Vector instructions convert between floats and int32, and from int64 to double. Other large
/// values go lane by lane.
template <typename To, typename V>
HWY_INLINE LanesLike<To, V> castLanes(V value) {
  using From = hn::TFromV<V>;
  constexpr hn::DFromV<V> kTag;
  if constexpr (std::is_integral_v<From> == std::is_integral_v<To> ||
                (std::is_integral_v<From> && sizeof(From) <= 4)) {
    return convertLanes<To>(value);
  } else if constexpr (std::is_same_v<From, int64_t> && std::is_same_v<To, double>) {
    return hn::ConvertTo(hn::Rebind<To, decltype(kTag)>(), value);
  } else if constexpr (std::is_integral_v<From>) {
    return hn::AllTrue(kTag, fitsInt32(value))
               ? convertLanes<To>(value)
               : byLanes<To>(value, [](From lane) { return static_cast<To>(lane); });
  } else if constexpr (sizeof(To) < 4) {
    return convertLanes<To>(withinRangeOf<To>(value));
  } else {
    auto fits = fitsInt32(value);
    if constexpr (std::is_unsigned_v<To>) {
      fits = hn::And(fits, hn::Gt(value, splatAs<V>(-1)));
    }
    return hn::AllTrue(kTag, fits)
               ? convertLanes<To>(value)
               : byLanes<To>(value, [](From lane) { return saturate<To>(lane); });
  }
}

constexpr int conversionNumber(DataType source, DataType target) {
  return static_cast<int>(source) << 8 | static_cast<int>(target);
}

template <typename From, typename To>
HWY_INLINE bool castRowIf(const VectorRow& row, int conversion) {
  if (conversion != conversionNumber(dataTypeOf<From>(), dataTypeOf<To>())) {
    return false;
  }
  using Widest = std::conditional_t<(sizeof(From) > sizeof(To)), From, To>;
  if constexpr (sizeof(To) > 1) {
    mapVectors<Widest, From>(row, [](auto value) LINNET_INLINE { return castLanes<To>(value); });
  } else {
    mapToBytes<To, From, From>(row, [](VectorOf<From> value) LINNET_INLINE {
      if constexpr (std::is_integral_v<From>) {
        return convertLanes<int32_t>(hn::And(value, splatAs<VectorOf<From>>(UINT8_MAX)));
      } else {
        return convertLanes<int32_t>(withinRangeOf<To>(value));
      }
    });
  }
  return true;
}

template <typename To, typename... Sources>
HWY_INLINE bool castRowTo(const VectorRow& row, int conversion) {
  return (castRowIf<Sources, To>(row, conversion) || ...);
}

void convertRow(const VectorRow& row, int conversion) {
  switch (conversion) {
    case conversionNumber(kFloat16, kFloat32):
      return mapVectors<float, uint16_t>(row, [](HalfBits x) { return widenFloat16(x); });
    case conversionNumber(kBFloat16, kFloat32):
      return mapVectors<float, uint16_t>(row, [](HalfBits x) { return widenBFloat16(x); });
    case conversionNumber(kFloat32, kFloat16):
      return mapVectors<float, float>(row, [](Vector x) { return narrowToFloat16(x); });
    case conversionNumber(kFloat32, kBFloat16):
      return mapVectors<float, float>(row, [](Vector x) { return narrowToBFloat16(x); });
    default:
      castRowTo<float, uint8_t, int8_t, int32_t, int64_t, uint64_t, double>(row, conversion) ||
          castRowTo<int32_t, uint8_t, int8_t, uint16_t, int16_t, int64_t, float, double>(
              row, conversion) ||
          castRowTo<int64_t, uint8_t, int32_t, uint32_t, float, double>(row, conversion) ||
          castRowTo<double, uint8_t, int32_t, int64_t, uint64_t, float>(row, conversion) ||
          castRowTo<uint8_t, int32_t, int64_t, float, double>(row, conversion) ||
          castRowTo<uint16_t, int32_t, float, double>(row, conversion) ||
          castRowTo<int8_t, float, double>(row, conversion) ||
          castRowTo<int16_t, float, double>(row, conversion) ||
          castRowTo<uint64_t, double>(row, conversion);
  }
}

/// Whether one scale and one zero point serve the whole row, as is usual. They can then stay in
/// registers.
HWY_INLINE bool hasOneScale(const VectorRow& row) {
  return row.steps[1] == 0 && row.steps[2] == 0;
}

template <typename Level>
HWY_INLINE void quantizeRowTo(const VectorRow& row) {
  const auto quantize = [](Vector x, Vector scale, Ints zeroPoint) LINNET_INLINE {
    const Vector least = hn::Sub(splat(hwy::LimitsMin<Level>()), toFloats(zeroPoint));
    const Vector most = hn::Sub(splat(hwy::LimitsMax<Level>()), toFloats(zeroPoint));
    // Max gives its second operand for a NaN.
    return hn::Add(roundToInts(hn::Min(hn::Max(hn::Div(x, scale), least), most)), zeroPoint);
  };
  if constexpr (sizeof(Level) == 1) {
    if (hasOneScale(row)) {
      const Vector scale = loadAs<Vector>(row.inputs[1]);
      const Ints zeroPoint = hn::Set(kInts, static_cast<Level>(*row.inputs[2]));
      mapToBytes<Level, float, float>(
          row, [&](Vector x) LINNET_INLINE { return quantize(x, scale, zeroPoint); });
      return;
    }
  }
  mapVectors<float, float, float, Level>(
      row, [&](Vector x, Vector scale, auto zeroPoint) LINNET_INLINE {
        return convertLanes<Level>(quantize(x, scale, convertLanes<int32_t>(zeroPoint)));
      });
}

void quantizeLevelRow(const VectorRow& row, int levels) {
  switch (static_cast<DataType>(levels)) {
    case kUInt8:
      return quantizeRowTo<uint8_t>(row);
    case kInt8:
      return quantizeRowTo<int8_t>(row);
    case kUInt16:
      return quantizeRowTo<uint16_t>(row);
    default:
      return quantizeRowTo<int16_t>(row);
  }
}

template <typename Level>
void dequantizeLevelRow(const VectorRow& row, int /*variant*/) {
  const auto dequantize = [](auto level, Vector scale, auto zeroPoint) LINNET_INLINE {
    return hn::Mul(hn::Sub(convertLanes<float>(level), convertLanes<float>(zeroPoint)), scale);
  };
  if (sizeof(Level) > 1 || !hasOneScale(row)) {
    mapVectors<float, Level, float, Level>(row, dequantize);
    return;
  }
  const Vector scale = loadAs<Vector>(row.inputs[1]);
  const Vector zeroPoint = splat(static_cast<Level>(*row.inputs[2]));
  mapVectors<float, Level>(
      row, [&](auto level) LINNET_INLINE { return dequantize(level, scale, zeroPoint); });
}

}  // namespace

void convertBlock(const ElementBlock& block, DataType target) {
  const int sourceBytes = bitsOf(block.type) / 8;
  const int targetBytes = bitsOf(target) / 8;
  computeByRows(block, {convertRow,
                        conversionNumber(block.type, target),
                        {sourceBytes},
                        targetBytes,
                        HWY_MAX(sourceBytes, targetBytes)});
}

void quantizeBlock(const ElementBlock& block) {
  const int bytes = bitsOf(block.type) / 8;
  computeByRows(block, {quantizeLevelRow, static_cast<int>(block.type), {4, 4, bytes}, bytes, 4});
}

void dequantizeBlock(const ElementBlock& block) {
  if (block.type == kInt32) {
    computeByRows(block, {dequantizeLevelRow<int32_t>, 0, {4, 4, 4}, 4, 4});
    return;
  }
  const auto loop = block.type == kInt8 ? dequantizeLevelRow<int8_t> : dequantizeLevelRow<uint8_t>;
  computeByRows(block, {loop, 0, {1, 4, 1}, 4, 4});
}

}  // namespace linnet::kernels::LINNET_BUILD
