#include "backend/cpu/kernels/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "backend/cpu/ops/elementwise/scalar_arithmetic.h"
#include "base/element_type.h"
#include "base/half.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

using kernels::BinaryFunction;
using kernels::ElementBlock;

/// Mostly small numbers, so that whole vectors of them take the fast paths, and then the edges.
template <typename T>
std::vector<T> sampleValues(int64_t count, uint32_t seed) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> edges{0, 1, static_cast<T>(-1), Limits::lowest(), Limits::max(), Limits::min()};
  for (const double edge : {31.0, 32.0, 64.0, 255.5, 65520.0, 0x1p31, 0x1p32, 0x1p24 + 1, 0x1p63}) {
    for (const double value : {edge, -edge}) {
      edges.push_back(Limits::is_integer ? saturate<T>(value) : static_cast<T>(value));
    }
  }
  if constexpr (!Limits::is_integer) {
    edges.insert(edges.end(), {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(),
                               Limits::denorm_min(), -T{0}, T{0.5}, T{2.5}, static_cast<T>(6e-8)});
  }
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (int64_t index = 0; index < count; ++index) {
    const int64_t small = static_cast<int64_t>(random() % 201) - (Limits::is_signed ? 100 : 0);
    const T ordinary = Limits::is_integer ? static_cast<T>(small) : static_cast<T>(small) / 7;
    values[index] = index < count / 2 ? ordinary : edges[random() % edges.size()];
  }
  return values;
}

enum class Spread : uint8_t { kDense, kPadded, kSameRow, kSameColumn, kScalar };
constexpr std::array kSpreads{Spread::kDense, Spread::kPadded, Spread::kSameRow,
                              Spread::kSameColumn, Spread::kScalar};

/// An operand of a block that ends at a guard page.
template <typename T>
struct BlockOperand {
  BlockOperand(Spread spread, int64_t rows, int64_t columns, uint32_t seed)
      : step(spread >= Spread::kSameColumn ? 0 : 1),
        rowStride(std::array<int64_t, 5>{columns, columns + 3, 0, 1, 0}[static_cast<int>(spread)]),
        values(sampleValues<T>((rows - 1) * rowStride + (columns - 1) * step + 1, seed)) {}

  ElementBlock::Input input() const { return {values.data(), rowStride, step}; }
  T& at(int64_t row, int64_t column) const { return values[row * rowStride + column * step]; }

  int64_t step;
  int64_t rowStride;
  GuardedArray<T> values;
};

/// Zeros must have the same sign, and any NaN is as good as another.
template <typename T>
bool isSameValue(T left, T right) {
  return cpu::scalar::isNan(left) ? cpu::scalar::isNan(right)
                                  : std::memcmp(&left, &right, sizeof(T)) == 0;
}

/// Whether `kernel` gives `reference(inputs...)` along one row of sample values.
template <typename Output, typename... Inputs, typename Kernel, typename Reference>
testing::AssertionResult agreesOnSamples(DataType type, Kernel kernel, Reference reference) {
  constexpr int64_t kCount = 3001;
  std::mt19937 seeds(1);
  const std::tuple<GuardedArray<Inputs>...> arrays{
      GuardedArray<Inputs>(sampleValues<Inputs>(kCount, seeds()))...};
  const GuardedArray<Output> output(kCount);
  return std::apply(
      [&](const auto&... inputs) {
        kernel(ElementBlock{{{inputs.data()}...}, output.data(), kCount, 1, kCount, type});
        for (int64_t index = 0; index < kCount; ++index) {
          const auto expected = static_cast<Output>(reference(inputs[index]...));
          if (!isSameValue(output[index], expected)) {
            return testing::AssertionFailure()
                   << nameOf(type) << testing::PrintToString(std::tuple(+inputs[index]...))
                   << " gives " << +output[index] << ", not " << +expected;
          }
        }
        return testing::AssertionSuccess();
      },
      arrays);
}

template <typename T>
T plainShift(T bits, T distance, bool goesLeft) {
  if (static_cast<std::make_unsigned_t<T>>(distance) >= 8 * sizeof(T)) {
    return static_cast<T>(!goesLeft && cpu::scalar::isBelowZero(bits) ? -1 : 0);
  }
  return goesLeft ? bits << distance : bits >> distance;
}

template <typename T>
T plainRemainder(T left, T right) {
  if constexpr (std::is_integral_v<T>) {
    return cpu::scalar::isZeroOrMinusOne(right) ? 0 : left % right;
  } else {
    return std::fmod(left, right);
  }
}

template <typename T>
T plainModulo(T left, T right) {
  const T rest = plainRemainder(left, right);
  if (rest == 0) {
    return static_cast<T>(std::copysign(0.0, static_cast<double>(right)));
  }
  return cpu::scalar::isBelowZero(rest) != cpu::scalar::isBelowZero(right) ? rest + right : rest;
}

template <typename From, typename To>
To plainCast(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

class ElementwiseKernels : public TierTest {
 protected:
  template <typename T>
  static void checkSpreads(Spread leftSpread, Spread rightSpread, Spread outputSpread, int64_t rows,
                           int64_t columns) {
    const BlockOperand<T> left(leftSpread, rows, columns, 1);
    const BlockOperand<T> right(rightSpread, rows, columns, 2);
    const BlockOperand<T> separate(outputSpread, rows, columns, 3);
    const BlockOperand<T>& output = leftSpread == outputSpread ? left : separate;
    std::vector<T> expected = output.values.values();
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        expected[row * output.rowStride + column] =
            cpu::scalar::Subtract()(left.at(row, column), right.at(row, column));
      }
    }
    kernels().elementwise.binary({{left.input(), right.input()},
                                  output.values.data(),
                                  output.rowStride,
                                  rows,
                                  columns,
                                  dataTypeOf<T>()},
                                 BinaryFunction::kSubtract);
    ASSERT_TRUE(std::ranges::equal(output.values.values(), expected, isSameValue<T>))
        << nameOf(dataTypeOf<T>()) << ", " << rows << " x " << columns;
  }

  template <typename T, typename Output = T>
  static void checkBinary(BinaryFunction function, Output (*reference)(T, T)) {
    const auto kernel = [&](const ElementBlock& block) {
      kernels().elementwise.binary(block, function);
    };
    EXPECT_TRUE((agreesOnSamples<Output, T, T>(dataTypeOf<T>(), kernel, reference)))
        << "function " << static_cast<int>(function);
  }

  template <typename T>
  static void checkFunctionsOf() {
    using enum BinaryFunction;
    namespace scalar = cpu::scalar;
    const auto check = checkBinary<T>;
    check(kAdd, [](T x, T y) { return scalar::Add()(x, y); });
    check(kSubtract, [](T x, T y) { return scalar::Subtract()(x, y); });
    check(kMultiply, [](T x, T y) { return scalar::Multiply()(x, y); });
    check(kMinimum, [](T x, T y) { return scalar::Minimum()(x, y); });
    check(kMaximum, [](T x, T y) { return scalar::Maximum()(x, y); });
    const auto checkTest = checkBinary<T, uint8_t>;
    checkTest(kEqual, [](T x, T y) -> uint8_t { return x == y; });
    checkTest(kNotEqual, [](T x, T y) -> uint8_t { return x != y; });
    checkTest(kLess, [](T x, T y) -> uint8_t { return x < y; });
    checkTest(kLessOrEqual, [](T x, T y) -> uint8_t { return x <= y; });
    if constexpr (sizeof(T) >= 4 && !std::is_same_v<T, uint32_t>) {
      check(kDivide, [](T x, T y) { return scalar::Divide()(x, y); });
      check(kRemainder, plainRemainder<T>);
      check(kModulo, plainModulo<T>);
    }
    if constexpr (std::is_floating_point_v<T>) {
      check(kThreshold, [](T x, T y) { return x > y ? x : 0; });
      check(kPRelu, [](T x, T y) { return x < 0 ? x * y : x; });
    } else {
      check(kAnd, [](T x, T y) -> T { return x & y; });
      check(kOr, [](T x, T y) -> T { return x | y; });
      check(kXor, [](T x, T y) -> T { return x ^ y; });
    }
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      EXPECT_TRUE((agreesOnSamples<T, T>(dataTypeOf<T>(), kernels().elementwise.absolute, [](T x) {
        return x < 0 ? scalar::Subtract()(T{0}, x) : x;
      })));
    }
    if constexpr (std::is_integral_v<T> && sizeof(T) >= 4) {
      check(kShiftLeft, [](T x, T y) { return plainShift(x, y, true); });
      check(kShiftRight, [](T x, T y) { return plainShift(x, y, false); });
    }
    EXPECT_TRUE((agreesOnSamples<T, uint8_t, T, T>(
        dataTypeOf<T>(), kernels().elementwise.select,
        [](uint8_t flag, T yes, T no) { return flag != 0 ? yes : no; })));
    EXPECT_TRUE((agreesOnSamples<T, T, T, T>(
        dataTypeOf<T>(), kernels().elementwise.clamp,
        [](T x, T low, T high) { return std::min(std::max(x, low), high); })));
  }

  template <typename From, typename To>
  static void checkConversion(DataType source, DataType target, To (*reference)(From)) {
    const auto kernel = [&](const ElementBlock& block) {
      kernels().elementwise.convert(block, target);
    };
    EXPECT_TRUE((agreesOnSamples<To, From>(source, kernel, reference))) << "to " << nameOf(target);
  }

  template <typename From, typename... Targets>
  static void checkCastsFrom() {
    (checkConversion(dataTypeOf<From>(), dataTypeOf<Targets>(), plainCast<From, Targets>), ...);
  }

  template <typename Level>
  static void checkQuantization() {
    const auto reference = [](float x, float scale, Level zeroPoint) {
      const float level = std::nearbyint(x / scale) + static_cast<float>(zeroPoint);
      return std::isnan(level) ? std::numeric_limits<Level>::lowest() : saturate<Level>(level);
    };
    EXPECT_TRUE((agreesOnSamples<Level, float, float, Level>(
        dataTypeOf<Level>(), kernels().elementwise.quantize, reference)));

    const float scale = 0.25f;
    const auto zeroPoint = static_cast<Level>(-100);
    const auto withOneScale = [&](ElementBlock block) {
      block.inputs[1] = {&scale, 0, 0};
      block.inputs[2] = {&zeroPoint, 0, 0};
      kernels().elementwise.quantize(block);
    };
    EXPECT_TRUE((agreesOnSamples<Level, float>(dataTypeOf<Level>(), withOneScale, [&](float x) {
      return reference(x, scale, zeroPoint);
    })));
  }

  template <typename Level>
  static void checkDequantization() {
    const auto reference = [](Level level, float scale, Level zeroPoint) {
      return (static_cast<float>(level) - static_cast<float>(zeroPoint)) * scale;
    };
    EXPECT_TRUE((agreesOnSamples<float, Level, float, Level>(
        dataTypeOf<Level>(), kernels().elementwise.dequantize, reference)));

    const float scale = 0.3f;
    const auto zeroPoint = static_cast<Level>(-100);
    const auto withOneScale = [&](ElementBlock block) {
      block.inputs[1] = {&scale, 0, 0};
      block.inputs[2] = {&zeroPoint, 0, 0};
      kernels().elementwise.dequantize(block);
    };
    EXPECT_TRUE((agreesOnSamples<float, Level>(dataTypeOf<Level>(), withOneScale, [&](Level level) {
      return reference(level, scale, zeroPoint);
    })));
  }
};

TEST_P(ElementwiseKernels, TakeEverySpreadInPlaceOrNot) {
  for (const int64_t columns : {1, 3, 4, 7, 16, 24, 63, 65, 130}) {
    for (const int64_t rows : {1, 3, 70, 300}) {
      for (const Spread other : kSpreads) {
        checkSpreads<float>(Spread::kDense, other, Spread::kDense, rows, columns);
        checkSpreads<float>(other, Spread::kDense, Spread::kPadded, rows, columns);
        checkSpreads<uint8_t>(other, Spread::kSameRow, Spread::kDense, rows, columns);
        checkSpreads<int16_t>(Spread::kSameColumn, other, Spread::kDense, rows, columns);
        checkSpreads<int64_t>(Spread::kDense, other, Spread::kDense, rows, columns);
      }
    }
  }
}

TEST_P(ElementwiseKernels, AreExactInEveryType) {
  [&]<typename... Types>(Types...) { (checkFunctionsOf<Types>(), ...); }(
      0.0f, 0.0, int8_t{}, uint8_t{}, int16_t{}, uint16_t{}, 0, 0U, int64_t{}, uint64_t{});
}

TEST_P(ElementwiseKernels, ConvertAsTheScalarCodeDoes) {
  checkCastsFrom<float, double, int8_t, uint8_t, int16_t, uint16_t, int32_t, int64_t>();
  checkCastsFrom<double, float, int8_t, uint8_t, int16_t, uint16_t, int32_t, int64_t, uint64_t>();
  checkCastsFrom<int8_t, float, int32_t>();
  checkCastsFrom<uint8_t, float, double, int32_t, int64_t>();
  checkCastsFrom<int16_t, int32_t>();
  checkCastsFrom<uint16_t, int32_t>();
  checkCastsFrom<int32_t, float, double, uint8_t, uint16_t, int64_t>();
  checkCastsFrom<uint32_t, int64_t>();
  checkCastsFrom<int64_t, float, double, uint8_t, int32_t>();
  checkCastsFrom<uint64_t, float, double>();
  checkConversion(
      kFloat32, kFloat16, +[](float x) { return toFloat16(x).bits; });
  checkConversion(
      kFloat32, kBFloat16, +[](float x) { return toBFloat16(x).bits; });
  checkConversion(
      kFloat16, kFloat32, +[](uint16_t x) { return toFloat(Float16{x}); });
  checkConversion(
      kBFloat16, kFloat32, +[](uint16_t x) { return toFloat(BFloat16{x}); });
}

TEST_P(ElementwiseKernels, QuantizeAndDequantizeExactly) {
  checkQuantization<uint8_t>();
  checkQuantization<int8_t>();
  checkQuantization<uint16_t>();
  checkQuantization<int16_t>();
  checkDequantization<uint8_t>();
  checkDequantization<int8_t>();
  checkDequantization<int32_t>();
}

TEST_P(ElementwiseKernels, StepsAnLstm) {
  for (const int64_t size : {1, 3, 4, 8, 15, 16, 17, 64, 83}) {
    const GuardedArray<float> gates(randomFloats(4 * size, 10, -6, 6));
    std::vector<float> expectedCell = randomFloats(size, 11);
    std::vector<float> expectedHidden(size);
    const GuardedArray<float> cell(expectedCell);
    const GuardedArray<float> hidden(size);
    kernels().elementwise.stepLstm(gates.data(), cell.data(), hidden.data(), size);
    for (int64_t index = 0; index < size; ++index) {
      const auto open = [&](int64_t gate) {
        return 1 / (1 + std::exp(-gates[gate * size + index]));
      };
      expectedCell[index] =
          open(2) * expectedCell[index] + open(0) * std::tanh(gates[3 * size + index]);
      expectedHidden[index] = open(1) * std::tanh(expectedCell[index]);
    }
    EXPECT_TRUE(allClose(cell.values(), expectedCell, 2e-6)) << size;
    EXPECT_TRUE(allClose(hidden.values(), expectedHidden, 2e-6)) << size;
  }
}

LINNET_ON_EVERY_TIER(ElementwiseKernels);

}  // namespace
}  // namespace linnet::test
