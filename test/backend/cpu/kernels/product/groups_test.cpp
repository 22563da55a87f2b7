/// Groups of panels, for a single row or for rows with many zeros, have the bits of each panel
/// alone.
#include <bit>
#include <cmath>

#include "kernel_test.h"
#include "support/numbers.h"
#include "system/float_mode.h"

namespace linnet::test {
namespace {

using kernels::Product;

/// Random values from -1 to 1, with zeros in place of those under `least`.
std::vector<float> withZeros(int64_t count, float least) {
  std::vector<float> values = randomFloats(count, 1);
  for (float& value : values) {
    value = value < least ? 0 : value;
  }
  return values;
}

int groupSizeFor(const ProductKernel& kernel, int64_t rows, int64_t depth, float least) {
  const GuardedArray input(withZeros(rows * depth, least));
  return kernel.groupSize({input.data(), depth, depth}, rows);
}

/// Those that take so many rows of mostly zeros in groups.
std::vector<const ProductKernel*> kernelsThatGroup(int64_t rows) {
  std::vector<const ProductKernel*> list = listedKernels({WeightFormat::kFloat32});
  std::erase_if(list, [&](const ProductKernel* kernel) {
    return kernel->groupSize == nullptr || groupSizeFor(*kernel, rows, 70, 0.9F) == 1;
  });
  return list;
}

class GroupTest : public KernelTest {
 protected:
  /// Both ways add to the same outputs in place. Returns those of the group.
  static std::vector<float> expectSameAsAlone(const kernels::LeftMatrix& left, int64_t rows,
                                              const float* panels, int64_t columns,
                                              const Activation& activation = {}) {
    const int64_t width = kernel().panelWidth;
    const int64_t distance =
        left.segmentCount * left.segmentLength * width * int64_t{sizeof(float)};
    const GuardedArray bias(randomFloats(columns, 4));
    const auto productInto = [&](const GuardedArray<float>& output, int64_t first, int64_t count) {
      return Product{
          .left = left,
          .rows = rows,
          .weights = reinterpret_cast<const std::byte*>(panels) + first / width * distance,
          .columns = count,
          .width = width,
          .epilogue = {.output = output.data() + first,
                       .outputStride = columns,
                       .bias = bias.data() + first,
                       .addend = output.data() + first,
                       .addendStride = columns,
                       .activation = activation}};
    };
    const GuardedArray actual(randomFloats(rows * columns, 3));
    const GuardedArray expected(actual.values());
    kernel().multiplyGroup(productInto(actual, 0, columns), distance);
    for (int64_t column = 0; column < columns; column += width) {
      kernel().multiply(productInto(expected, column, std::min(width, columns - column)));
    }
    EXPECT_TRUE(allClose(actual.values(), expected.values(), 0)) << rows << " by " << columns;
    return actual.values();
  }
};

class SingleRow : public GroupTest {};

TEST_P(SingleRow, GivesTheValuesOfEachPanelAlone) {
  constexpr int64_t kDepth = 37;
  const int64_t width = kernel().panelWidth;
  const GuardedArray input(randomFloats(2 * kDepth, 1));
  for (const int64_t panels : {2, 3, 4}) {
    const GuardedArray weights(randomFloats(panels * kDepth * width, 2));
    for (const auto kind :
         {Activation::Kind::kNone, Activation::Kind::kClamp, Activation::Kind::kTanh}) {
      expectSameAsAlone(
          {.data = input.data(), .rowStride = kDepth, .segmentLength = kDepth, .firstRow = 1}, 1,
          weights.data(), panels * width - (panels == 4 ? kernel().lanes - 1 : 0), {kind, -1, 1.5});
    }
  }
}

LINNET_ON_KERNELS(SingleRow, kernelsThatGroup(1));

class SparseRows : public GroupTest {
 protected:
  static int64_t fewestColumns() {
    return int64_t{groupSizeFor(kernel(), 49, 70, 0.9F)} * kernel().panelWidth;
  }
};

TEST_P(SparseRows, GiveTheValuesOfTheDenseKernelAtEveryEdge) {
  const int64_t width = kernel().panelWidth;
  for (int64_t panels = fewestColumns() / width; panels <= 9; ++panels) {
    for (const int64_t depth : {1, 9, 63, 64, 65, 200}) {
      for (const int64_t rows : {1, 13, 66, 67, 140}) {
        const GuardedArray input(withZeros(rows * depth, rows % 2 == 0 ? 0 : 0.9F));
        const GuardedArray weights(randomFloats(panels * depth * width, 2));
        const auto kind = depth % 2 == 0 ? Activation::Kind::kClamp : Activation::Kind::kTanh;
        expectSameAsAlone({input.data(), depth, depth}, rows, weights.data(),
                          panels * width - (rows - 1) % kernel().lanes, {kind, -1, 1.5});
      }
    }
  }
}

TEST_P(SparseRows, AreReadWhereTheyLie) {
  // A 2x2 window over 5x6 pixels of 35 channels, from its second output on.
  constexpr int64_t kChannels = 35;
  const GuardedArray image(withZeros(30 * kChannels, 0));
  const GuardedArray weights(randomFloats(4 * kChannels * fewestColumns(), 2));
  const std::vector<int64_t> offsets{0, 6 * kChannels};
  expectSameAsAlone({.data = image.data(),
                     .rowStride = kChannels,
                     .segmentLength = 2 * kChannels,
                     .segmentCount = 2,
                     .segmentOffsets = offsets.data(),
                     .rowsPerLine = 5,
                     .lineStride = 6 * kChannels,
                     .firstRow = 1},
                    19, weights.data(), fewestColumns());
}

TEST_P(SparseRows, KeepTheNanOfAnInputAndOfZeroTimesInfinity) {
  constexpr int64_t kDepth = 100;
  const int64_t columns = fewestColumns();
  const GuardedArray input(std::vector<float>(2 * kDepth));
  const GuardedArray weights(randomFloats(kDepth * columns, 2));
  input[kDepth + 3] = NAN;
  weights[kDepth * columns - 1] = INFINITY;
  const std::vector<float> results =
      expectSameAsAlone({input.data(), kDepth, kDepth}, 2, weights.data(), columns);
  EXPECT_TRUE(std::isfinite(results[0]));
  EXPECT_TRUE(std::isnan(results[columns - 1]));
  EXPECT_TRUE(std::isnan(results[columns]));
}

TEST_P(SparseRows, FlushAndSignAZeroAsTheDenseKernelDoes) {
  constexpr int64_t kDepth = 70;
  const int64_t width = kernel().panelWidth;
  const int64_t columns = fewestColumns();
  const GuardedArray input(std::vector<float>(2 * kDepth));
  const GuardedArray weights(std::vector<float>(kDepth * columns, -1));
  weights[kDepth * columns - 1] = 1;
  const FloatModeScope flushing(Denormals::kFlush);
  for (const float start : {-0.0F, -1e-40F, 1e-40F}) {
    const GuardedArray bias(std::vector<float>(columns, start));
    const GuardedArray output(std::vector<float>(2 * columns, 5));
    kernel().multiplyGroup(
        {.left = {input.data(), kDepth, kDepth},
         .rows = 2,
         .weights = reinterpret_cast<const std::byte*>(weights.data()),
         .columns = columns,
         .width = width,
         .epilogue = {.output = output.data(), .outputStride = columns, .bias = bias.data()}},
        kDepth * width * int64_t{sizeof(float)});
    for (int64_t index = 0; index < output.size(); ++index) {
      const float expected = std::signbit(start) && index % columns != columns - 1 ? -0.0F : 0.0F;
      ASSERT_EQ(std::bit_cast<uint32_t>(output[index]), std::bit_cast<uint32_t>(expected)) << index;
    }
  }
}

TEST_P(SparseRows, PayOnlyWithManyZerosAndRows) {
  EXPECT_GT(groupSizeFor(kernel(), 49, 70, 0.4F), 1);
  EXPECT_EQ(groupSizeFor(kernel(), 49, 70, -0.7F), 1);
  EXPECT_EQ(groupSizeFor(kernel(), 49, 70, -1), 1);
  EXPECT_EQ(groupSizeFor(kernel(), 1, 70, 0.4F), 1);
  EXPECT_EQ(groupSizeFor(kernel(), 49, 3, 0.4F), 1);
}

LINNET_ON_KERNELS(SparseRows, kernelsThatGroup(49));

}  // namespace
}  // namespace linnet::test
