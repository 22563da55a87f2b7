/// Arithmetic, logic and comparisons on two or three inputs of any type.
#include "backend/cpu/kernels/simd/vector_rows.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

using RowLoop = decltype(RowKernel::compute);

/// Stores whether `holds(left, right)`, which gives a mask, as 1 or 0.
template <typename T, typename Comparison>
HWY_INLINE void mapComparisons(const VectorRow& row, const Comparison& holds) {
  using V = VectorOf<T>;
  using Truth = hwy::MakeSigned<T>;
  const auto truths = [&](V left, V right) LINNET_INLINE {
    const auto mask = hn::RebindMask(hn::ScalableTag<Truth>(), holds(left, right));
    return hn::IfThenElseZero(mask, splatAs<VectorOf<Truth>>(1));
  };
  // AVX2 narrows 64-bit lanes slowly, so it packs several vectors of them at once too.
  if constexpr (sizeof(T) == 4 || (sizeof(T) == 8 && kLanes == 8)) {
    mapToBytes<uint8_t, T, T, T>(row, truths);
  } else {
    mapVectors<T, T, T>(row, [&](V left, V right) LINNET_INLINE {
      return convertLanes<uint8_t>(truths(left, right));
    });
  }
}

template <typename V>
HWY_INLINE V product(V left, V right) {
  if constexpr (sizeof(hn::TFromV<V>) == 1 && kLanes > 1) {
    // No instruction multiplies bytes, so the even and the odd ones are multiplied as pairs.
    const hn::Repartition<uint16_t, hn::DFromV<V>> pairs;
    const auto first = hn::BitCast(pairs, left);
    const auto second = hn::BitCast(pairs, right);
    const auto lowByte = hn::Set(pairs, 0xFF);
    const auto even = hn::And(hn::Mul(first, second), lowByte);
    const auto odd = hn::Mul(hn::ShiftRight<8>(first), hn::AndNot(lowByte, second));
    return hn::BitCast(hn::DFromV<V>(), hn::Or(even, odd));
  } else {
    return hn::Mul(left, right);
  }
}

/// `right` if it wins or is NaN.
template <typename V, typename Mask>
HWY_INLINE V winnerOrNan(Mask rightWins, V left, V right) {
  return hn::IfThenElse(hn::Eq(right, right), hn::IfThenElse(rightWins, right, left), right);
}

template <bool kLeft, typename V>
HWY_INLINE V shifted(V bits, V distance) {
  using T = hn::TFromV<V>;
  using Unsigned = VectorOf<hwy::MakeUnsigned<T>>;
  const Unsigned given = bitsAs<hwy::MakeUnsigned<T>>(distance);
  const Unsigned bounded = hn::Min(given, splatAs<Unsigned>(8 * sizeof(T) - 1));
  if constexpr (std::is_signed_v<T>) {
    return hn::Shr(bits, bitsAs<T>(bounded));
  } else {
    return hn::IfThenElseZero(hn::Eq(given, bounded),
                              kLeft ? hn::Shl(bits, bounded) : hn::Shr(bits, bounded));
  }
}

/// The functions that tell a signed integer from an unsigned one.
template <typename T>
void orderRow(const VectorRow& row, int variant) {
  using V = VectorOf<T>;
  constexpr bool kIsFloat = std::is_floating_point_v<T>;
  const auto map = [&](const auto& each) LINNET_INLINE { mapVectors<T, T, T>(row, each); };
  switch (static_cast<BinaryFunction>(variant)) {
    case BinaryFunction::kMinimum:
      return map([](V left, V right) LINNET_INLINE {
        return kIsFloat ? winnerOrNan(hn::Lt(right, left), left, right) : hn::Min(left, right);
      });
    case BinaryFunction::kMaximum:
      return map([](V left, V right) LINNET_INLINE {
        return kIsFloat ? winnerOrNan(hn::Gt(right, left), left, right) : hn::Max(left, right);
      });
    case BinaryFunction::kLess:
      return mapComparisons<T>(row,
                               [](V left, V right) LINNET_INLINE { return hn::Lt(left, right); });
    case BinaryFunction::kLessOrEqual:
      return mapComparisons<T>(row, [](V left, V right) LINNET_INLINE {
        if constexpr (kIsFloat) {
          return hn::Le(left, right);
        } else {
          return hn::Not(hn::Lt(right, left));
        }
      });
    case BinaryFunction::kThreshold:
      if constexpr (kIsFloat) {
        map([](V left, V right)
                LINNET_INLINE { return hn::IfThenElseZero(hn::Gt(left, right), left); });
      }
      return;
    default:
      if constexpr (kIsFloat) {
        map([](V left, V right) LINNET_INLINE {
          return hn::IfThenElse(hn::Lt(left, splatAs<V>(0)), hn::Mul(left, right), left);
        });
      } else if constexpr (sizeof(T) >= 4) {
        map([](V bits, V distance) LINNET_INLINE { return shifted<false>(bits, distance); });
      }
  }
}

/// The functions that do not. T is a float or is unsigned.
template <typename T>
void arithmeticRow(const VectorRow& row, int variant) {
  using V = VectorOf<T>;
  const auto map = [&](const auto& each) LINNET_INLINE { mapVectors<T, T, T>(row, each); };
  switch (static_cast<BinaryFunction>(variant)) {
    case BinaryFunction::kAdd:
      return map([](V left, V right) LINNET_INLINE { return hn::Add(left, right); });
    case BinaryFunction::kSubtract:
      return map([](V left, V right) LINNET_INLINE { return hn::Sub(left, right); });
    case BinaryFunction::kMultiply:
      return map([](V left, V right) LINNET_INLINE { return product(left, right); });
    case BinaryFunction::kEqual:
      return mapComparisons<T>(row,
                               [](V left, V right) LINNET_INLINE { return hn::Eq(left, right); });
    case BinaryFunction::kNotEqual:
      return mapComparisons<T>(
          row, [](V left, V right) LINNET_INLINE { return hn::Not(hn::Eq(left, right)); });
    default:
      if constexpr (std::is_integral_v<T> && sizeof(T) >= 4) {
        map([](V bits, V distance) LINNET_INLINE { return shifted<true>(bits, distance); });
      }
  }
}

template <typename T>
void logicRow(const VectorRow& row, int variant) {
  using V = VectorOf<T>;
  const auto map = [&](const auto& each) LINNET_INLINE { mapVectors<T, T, T>(row, each); };
  switch (static_cast<BinaryFunction>(variant)) {
    case BinaryFunction::kAnd:
      return map([](V left, V right) LINNET_INLINE { return hn::And(left, right); });
    case BinaryFunction::kOr:
      return map([](V left, V right) LINNET_INLINE { return hn::Or(left, right); });
    default:
      return map([](V left, V right) LINNET_INLINE { return hn::Xor(left, right); });
  }
}

/// Turns a remainder into the one that has the sign of the divisor.
template <typename V>
HWY_INLINE V withSignOfDivisor(V rest, V divisor) {
  const V none = splatAs<V>(0);
  const auto differ = hn::Xor(hn::Lt(rest, none), hn::Lt(divisor, none));
  return hn::IfThenElse(hn::Eq(rest, none), hn::CopySignToAbs(none, divisor),
                        hn::IfThenElse(differ, hn::Add(rest, divisor), rest));
}

/// C's fmod, which is exact. While the quotient has a fractional bit, rounding it makes its whole
/// part at most one too large, and a fused multiply-add finds the remainder for that without error.
template <typename V>
HWY_INLINE V exactRemainder(V left, V right) {
  using T = hn::TFromV<V>;
  const V size = hn::Abs(right);
  const V quotient = hn::Div(hn::Abs(left), size);
  const V rest = hn::NegMulAdd(hn::Floor(quotient), size, hn::Abs(left));
  const auto isExact =
      hn::And(hn::Lt(quotient, splatAs<V>(hwy::MantissaEnd<T>())), hn::Eq(rest, rest));
  if (!HWY_NATIVE_FMA || !hn::AllTrue(hn::DFromV<V>(), isExact)) {
    return byLanes<T>(left, right, [](T dividend, T divisor) {
      return static_cast<T>(__builtin_fmod(dividend, divisor));
    });
  }
  return hn::CopySign(hn::IfThenElse(hn::Lt(rest, splatAs<V>(0)), hn::Add(rest, size), rest), left);
}

template <typename T>
T divideWholeNumbers(T left, T right, BinaryFunction function) {
  using Unsigned = hwy::MakeUnsigned<T>;
  // The processor's division can trap on these two divisors.
  if (right == 0 || (std::is_signed_v<T> && right == static_cast<T>(-1))) {
    const Unsigned quotient = static_cast<Unsigned>(left) * static_cast<Unsigned>(right);
    return function == BinaryFunction::kDivide ? static_cast<T>(quotient) : 0;
  }
  if (function == BinaryFunction::kDivide) {
    return left / right;
  }
  const T rest = left % right;
  const bool differ = rest != 0 && (rest > 0) != (right > 0);
  return function == BinaryFunction::kModulo && differ ? rest + right : rest;
}

/// No vector instruction divides integers. But nearly all fit in 32 bits, and the quotient of two
/// such doubles is never rounded up to a whole number.
template <typename V>
HWY_INLINE V divideIntegers(V left, V right, BinaryFunction function) {
  using T = hn::TFromV<V>;
  const auto fit = hn::And(fitsInt32(left), fitsInt32(right));
  if (kLanes == 1 || !hn::AllTrue(hn::DFromV<V>(), hn::AndNot(hn::Eq(right, splatAs<V>(0)), fit))) {
    return byLanes<T>(left, right, [function](T dividend, T divisor) {
      return divideWholeNumbers(dividend, divisor, function);
    });
  }
  const Doubles dividend = convertLanes<double>(left);
  const Doubles divisor = convertLanes<double>(right);
  Doubles result = hn::Div(dividend, divisor);
  if (function != BinaryFunction::kDivide) {
    const Doubles whole =
        function == BinaryFunction::kModulo ? hn::Floor(result) : hn::Trunc(result);
    result = hn::NegMulAdd(whole, divisor, dividend);
  }
  return convertLanes<T>(result);
}

template <typename T>
void divisionRow(const VectorRow& row, int variant) {
  const auto function = static_cast<BinaryFunction>(variant);
  if constexpr (std::is_integral_v<T>) {
    mapVectors<double, T, T>(row, [function](auto left, auto right) LINNET_INLINE {
      return divideIntegers(left, right, function);
    });
  } else if (function == BinaryFunction::kDivide) {
    mapVectors<T, T, T>(row,
                        [](auto left, auto right) LINNET_INLINE { return hn::Div(left, right); });
  } else {
    mapVectors<T, T, T>(row, [function](auto left, auto right) LINNET_INLINE {
      const auto rest = exactRemainder(left, right);
      return function == BinaryFunction::kModulo ? withSignOfDivisor(rest, right) : rest;
    });
  }
}

template <typename T>
void selectRow(const VectorRow& row, int /*variant*/) {
  using V = VectorOf<T>;
  mapVectors<T, uint8_t, T, T>(row, [](auto flags, V whenTrue, V whenFalse) LINNET_INLINE {
    return hn::IfThenElse(hn::Eq(convertLanes<T>(flags), splatAs<V>(0)), whenFalse, whenTrue);
  });
}

template <typename T>
void clampRow(const VectorRow& row, int /*variant*/) {
  using V = VectorOf<T>;
  mapVectors<T, T, T, T>(row, [](V value, V low, V high) LINNET_INLINE {
    if constexpr (std::is_integral_v<T> || (HWY_ARCH_X86 && kLanes > 1)) {
      // On x86 these give their second operand if either is NaN, or if both are zeros.
      return hn::Min(high, hn::Max(low, value));
    } else {
      const V raised = hn::IfThenElse(hn::Lt(value, low), low, value);
      return hn::IfThenElse(hn::Gt(raised, high), high, raised);
    }
  });
}

/// The loops that serve one type.
struct TypeLoops {
  int bytes;
  bool isInteger;
  RowLoop arithmetic;
  RowLoop order;
  RowLoop logic;
  RowLoop division;
  RowLoop select;
  RowLoop clamp;
};

template <typename T>
constexpr TypeLoops makeTypeLoops() {
  using Bits = hwy::MakeUnsigned<T>;
  TypeLoops loops{.bytes = sizeof(T),
                  .isInteger = std::is_integral_v<T>,
                  .arithmetic = arithmeticRow<std::conditional_t<std::is_integral_v<T>, Bits, T>>,
                  .order = orderRow<T>,
                  .logic = logicRow<Bits>,
                  .division = nullptr,
                  .select = selectRow<Bits>,
                  .clamp = clampRow<T>};
  if constexpr (sizeof(T) >= 4 && !std::is_same_v<T, uint32_t>) {
    loops.division = divisionRow<T>;
  }
  return loops;
}

const TypeLoops& loopsFor(DataType type) {
  return *withLaneType(type, []<typename T>(T) LINNET_INLINE {
    static constexpr TypeLoops kLoops = makeTypeLoops<T>();
    return &kLoops;
  });
}

}  // namespace

void combineBlock(const ElementBlock& block, BinaryFunction function) {
  const TypeLoops& loops = loopsFor(block.type);
  using enum BinaryFunction;
  RowKernel kernel{loops.order,
                   static_cast<int>(function),
                   {loops.bytes, loops.bytes},
                   function >= kEqual ? 1 : loops.bytes,
                   loops.bytes};
  if (function <= kMultiply || function == kEqual || function == kNotEqual ||
      function == kShiftLeft) {
    kernel.compute = loops.arithmetic;
  } else if (function >= kAnd && function <= kXor) {
    kernel.compute = loops.logic;
  } else if (function >= kDivide && function <= kModulo) {
    kernel.compute = loops.division;
    kernel.widestBytes = loops.isInteger ? int{sizeof(double)} : loops.bytes;
  }
  computeByRows(block, kernel);
}

void selectBlock(const ElementBlock& block) {
  const TypeLoops& loops = loopsFor(block.type);
  computeByRows(block, {loops.select, 0, {1, loops.bytes, loops.bytes}, loops.bytes, loops.bytes});
}

void clampBlock(const ElementBlock& block) {
  const TypeLoops& loops = loopsFor(block.type);
  const int bytes = loops.bytes;
  computeByRows(block, {loops.clamp, 0, {bytes, bytes, bytes}, bytes, bytes});
}

}  // namespace linnet::kernels::LINNET_BUILD
