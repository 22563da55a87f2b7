#include "backend/cpu/kernels/gemm.h"

#include <cmath>

#include "base/arithmetic.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

class GemmKernel : public TierTest {
 protected:
  /// Packs a dense matrix of `depth` rows.
  static GuardedArray<float> packed(const std::vector<float>& matrix, int64_t depth,
                                    int64_t columns) {
    GuardedArray<float> panel(depth * roundUp(columns, kernels().lanes));
    const GuardedArray source(matrix);
    kernels().gemm.pack({.data = source.data(), .depthStride = columns, .columnStride = 1}, depth,
                        columns, panel.data());
    return panel;
  }

  static void multiply(const kernels::Product& product) {
    kernels().gemm.multiply(product, roundUp(product.columns, kernels().lanes), {});
  }
};

TEST_P(GemmKernel, MultipliesEveryTileShapeWithItsEpilogue) {
  for (int64_t columns = 1; columns <= kernels().gemm.widestPanel; ++columns) {
    for (int64_t rows = 1; rows <= 19; ++rows) {
      // Deep and shallow products may take different tiles.
      const int64_t depth = (rows + columns) % 11 + (columns % 2 == 0 ? 130 : 0);
      const int64_t stride = columns + rows % 2;
      const std::vector<float> weights = randomFloats(depth * columns, 1);
      const GuardedArray input(randomFloats(rows * depth, 2));
      const GuardedArray bias(randomFloats(columns, 3));
      const GuardedArray addend(randomFloats(rows * columns, 4));
      const GuardedArray output(randomFloats((rows - 1) * stride + columns, 5));
      const bool full = columns % 3 != 0;
      std::vector<float> expected = output.values();
      for (int64_t cell = 0; cell < rows * columns; ++cell) {
        const int64_t row = cell / columns;
        double sum = full ? bias[cell % columns] + addend[cell] : 0;
        for (int64_t step = 0; step < depth; ++step) {
          sum += input[row * depth + step] * weights[step * columns + cell % columns];
        }
        expected[row * stride + cell % columns] =
            static_cast<float>(full ? std::clamp(sum, -1.0, 1.5) : sum);
      }
      const GuardedArray panel = packed(weights, depth, columns);
      multiply(
          {.input = {.data = input.data(), .rowStride = depth, .runLength = depth},
           .weights = panel.data(),
           .rows = rows,
           .columns = columns,
           .output = output.data(),
           .outputStride = stride,
           .bias = full ? bias.data() : nullptr,
           .addend = full ? addend.data() : nullptr,
           .addendStride = columns,
           .activation = {full ? Activation::Kind::kClamp : Activation::Kind::kNone, -1, 1.5}});
      ASSERT_TRUE(allClose(output.values(), expected)) << rows << " by " << columns;
    }
  }
}

TEST_P(GemmKernel, ARowByTwoPanelsHasTheBitsOfEachAlone) {
  constexpr int64_t kDepth = 37;
  const int64_t width = kernels().gemm.panelWidth;
  const int64_t distance = (kDepth + 1) * width;
  const GuardedArray input(randomFloats(2 * kDepth, 1));
  const GuardedArray panels(randomFloats(distance + kDepth * width, 2));
  const GuardedArray bias(randomFloats(2 * width, 3));
  const GuardedArray addend(randomFloats(2 * width, 4));
  for (const auto kind :
       {Activation::Kind::kNone, Activation::Kind::kClamp, Activation::Kind::kTanh}) {
    const auto part = [&](int64_t panel, int64_t count, const GuardedArray<float>& output) {
      return kernels::Product{
          .input = {.data = input.data(), .rowStride = kDepth, .runLength = kDepth, .firstRow = 1},
          .weights = panels.data() + panel * distance,
          .rows = 1,
          .columns = count * width,
          .output = output.data() + panel * width,
          .bias = bias.data() + panel * width,
          .addend = addend.data() + panel * width,
          .activation = {kind, -1, 1.5}};
    };
    const GuardedArray<float> alone(2 * width);
    multiply(part(0, 1, alone));
    multiply(part(1, 1, alone));
    const GuardedArray<float> together(2 * width);
    kernels().gemm.multiplyRowByTwo(part(0, 2, together), distance);
    EXPECT_EQ(together.values(), alone.values());
  }
}

TEST_P(GemmKernel, ReadsPatchesInPlace) {
  // A 2x2 window over a 3x4 image of the numbers from 0, from its second output on.
  const GuardedArray<float> image({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  const GuardedArray panel = packed({1000, 100, 10, 1}, 4, 1);
  const GuardedArray<float> output(5);
  const std::vector<int64_t> runOffsets{0, 4};
  multiply({.input = {.data = image.data(),
                      .rowStride = 1,
                      .runLength = 2,
                      .runCount = 2,
                      .runOffsets = runOffsets.data(),
                      .rowsPerLine = 3,
                      .lineStride = 4,
                      .firstRow = 1},
            .weights = panel.data(),
            .rows = 5,
            .columns = 1,
            .output = output.data(),
            .outputStride = 1});
  EXPECT_EQ(output.values(), (std::vector<float>{1256, 2367, 4589, 5700, 6811}));
}

TEST_P(GemmKernel, AppliesActivationsAndKeepsNan) {
  const GuardedArray<float> input({-2, 3, NAN});
  const GuardedArray panel = packed({1}, 1, 1);
  const auto activated = [&](Activation activation) {
    const GuardedArray<float> output(3);
    multiply({.input = {.data = input.data(), .rowStride = 1, .runLength = 1},
              .weights = panel.data(),
              .rows = 3,
              .columns = 1,
              .output = output.data(),
              .outputStride = 1,
              .activation = activation});
    return output.values();
  };
  EXPECT_TRUE(allClose(activated({Activation::Kind::kClamp, 0, 2}), std::vector<float>{0, 2, NAN}));
  EXPECT_TRUE(allClose(activated({Activation::Kind::kTanh}),
                       std::vector<float>{std::tanh(-2.0F), std::tanh(3.0F), NAN}));
}

TEST_P(GemmKernel, PacksTransposedAndScaledTaps) {
  for (int64_t columns = 1; columns <= kernels().gemm.widestPanel; ++columns) {
    const int64_t taps = 1 + columns % 3;
    const int64_t channels = 1 + columns % 7;
    const int64_t depth = taps * channels;
    const int64_t width = roundUp(columns, kernels().lanes);
    const GuardedArray source(randomFloats(columns * depth, 1));
    const GuardedArray scales(randomFloats(columns, 2));
    std::vector<float> expected(depth * width);
    for (int64_t index = 0; index < source.size(); ++index) {
      const int64_t step = index % taps * channels + index % depth / taps;
      expected[step * width + index / depth] = source[index] * scales[index / depth];
    }
    const GuardedArray panel(randomFloats(depth * width, 3));
    kernels().gemm.pack({.data = source.data(),
                         .depthStride = 1,
                         .columnStride = depth,
                         .scales = scales.data(),
                         .taps = taps},
                        depth, columns, panel.data());
    ASSERT_EQ(panel.values(), expected) << columns;
  }
}

LINNET_ON_EVERY_TIER(GemmKernel);

}  // namespace
}  // namespace linnet::test
