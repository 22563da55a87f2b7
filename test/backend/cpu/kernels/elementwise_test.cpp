#include "backend/cpu/kernels/elementwise.h"

#include <array>
#include <cmath>
#include <limits>

#include "base/half.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

using kernels::BinaryFunction;

float combined(BinaryFunction function, float left, float right) {
  const float unordered = left + right;
  switch (function) {
    case BinaryFunction::kAdd:
      return left + right;
    case BinaryFunction::kSubtract:
      return left - right;
    case BinaryFunction::kMultiply:
      return left * right;
    case BinaryFunction::kDivide:
      return left / right;
    case BinaryFunction::kMinimum:
      return std::isnan(unordered) ? unordered : std::min(left, right);
    case BinaryFunction::kMaximum:
      return std::isnan(unordered) ? unordered : std::max(left, right);
    default:
      return left < 0 ? left * right : left;
  }
}

/// An input of a block that ends at a guard page, with a NaN among its values.
struct BlockOperand {
  enum Spread : uint8_t { kDense, kPadded, kSameRow, kSameColumn };

  BlockOperand(Spread spread, int64_t rows, int64_t columns, uint32_t seed)
      : step(spread == kSameColumn ? 0 : 1),
        rowStride(std::array<int64_t, 4>{columns, columns + 3, 0, 1}[spread]),
        values(randomFloats((rows - 1) * rowStride + (columns - 1) * step + 1, seed)) {
    if (values.size() > 4) {
      values[seed % values.size()] = std::numeric_limits<float>::quiet_NaN();
    }
  }

  kernels::ElementBlock::Input input() const { return {values.data(), rowStride, step}; }
  float at(int64_t row, int64_t column) const { return values[row * rowStride + column * step]; }

  int64_t step;
  int64_t rowStride;
  GuardedArray<float> values;
};

class ElementwiseKernels : public TierTest {
 protected:
  static void checkBinary(BlockOperand::Spread leftSpread, BlockOperand::Spread rightSpread,
                          int64_t rows, int64_t columns) {
    const BlockOperand left(leftSpread, rows, columns, 1);
    const BlockOperand right(rightSpread, rows, columns, 2);
    const GuardedArray<float> output(rows * columns);
    for (int number = 0; number <= static_cast<int>(BinaryFunction::kPRelu); ++number) {
      const auto function = static_cast<BinaryFunction>(number);
      kernels().elementwise.binary(
          {{left.input(), right.input()}, output.data(), columns, rows, columns}, function);
      std::vector<float> expected(rows * columns);
      for (int64_t index = 0; index < rows * columns; ++index) {
        expected[index] = combined(function, left.at(index / columns, index % columns),
                                   right.at(index / columns, index % columns));
      }
      ASSERT_TRUE(allClose(output.values(), expected, 0))
          << "function " << number << " on " << rows << " x " << columns;
    }
  }
};

TEST_P(ElementwiseKernels, BinaryIsExactForEverySpread) {
  using enum BlockOperand::Spread;
  for (const int64_t columns : {1, 3, 4, 7, 16, 17, 63, 65}) {
    for (const int64_t rows : {1, 3, 64, 70}) {
      for (const BlockOperand::Spread other : {kDense, kPadded, kSameRow, kSameColumn}) {
        checkBinary(kDense, other, rows, columns);
        checkBinary(other, kDense, rows, columns);
      }
    }
  }
}

TEST_P(ElementwiseKernels, SelectFollowsItsCondition) {
  constexpr int64_t kRows = 3;
  for (const int64_t columns : {1, 5, 16, 37}) {
    const GuardedArray<uint8_t> flags(columns);
    for (int64_t column = 0; column < columns; ++column) {
      flags[column] = column % 3 == 0 ? 1 : 0;
    }
    const BlockOperand yes(BlockOperand::kPadded, kRows, columns, 3);
    const BlockOperand no(BlockOperand::kSameColumn, kRows, columns, 4);
    const GuardedArray<float> output(kRows * columns);
    kernels().elementwise.select(
        {{{flags.data(), 0, 1}, yes.input(), no.input()}, output.data(), columns, kRows, columns});
    std::vector<float> expected(kRows * columns);
    for (int64_t index = 0; index < kRows * columns; ++index) {
      expected[index] =
          (flags[index % columns] != 0 ? yes : no).at(index / columns, index % columns);
    }
    EXPECT_TRUE(allClose(output.values(), expected, 0));
  }
}

TEST_P(ElementwiseKernels, HalvesConvertAsTheScalarCodeDoes) {
  std::vector<float> values{65504, 65520, -1e10f, 6e-8f, 2.9e-8f, 2049, 2051, -0.0f};
  for (const float value : randomFloats(45, 5, -100, 100)) {
    values.push_back(value);
  }
  const GuardedArray<float> floats(values);
  const GuardedArray<Float16> halves(floats.size());
  const int64_t converted =
      kernels().elementwise.narrowToHalves(floats.data(), halves.data(), floats.size());
  ASSERT_EQ(kernels().elementwise.widenHalves(halves.data(), floats.data(), floats.size()),
            converted);
  for (int64_t index = 0; index < converted; ++index) {
    EXPECT_EQ(halves[index].bits, toFloat16(values[index]).bits) << values[index];
    EXPECT_EQ(floats[index], toFloat(halves[index]));
  }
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
