#include "backend/cpu/kernels/half_gemm.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/half.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"
#include "system/cpu_features.h"

namespace linnet::test {
namespace {

using kernels::HalfGemmKernels;

class HalfGemmKernel : public TierTest {
 protected:
  static const HalfGemmKernels& fp16() { return kernels::fp16GemmFor(GetParam()); }
  static const HalfGemmKernels& bf16() { return kernels::bf16GemmFor(GetParam()); }

  /// Of dense matrices, with an even depth.
  static std::vector<float> multiply(const HalfGemmKernels& half, const std::vector<float>& left,
                                     const std::vector<float>& right, int64_t depth,
                                     const std::vector<float>& bias = {}) {
    const int64_t rows = std::ssize(left) / depth;
    const int64_t columns = std::ssize(right) / depth;
    const int64_t lanes = kernels().lanes;
    const int64_t width = roundUp(columns, lanes);
    const GuardedArray<float> wide(depth * width);
    const GuardedArray<float> panel(depth / 2 * width);
    const GuardedArray<float> scales(width);
    kernels().gemm.pack({.data = right.data(), .depthStride = columns, .columnStride = 1}, depth,
                        columns, wide.data());
    half.narrowPanel(wide.data(), depth, width, panel.data(), scales.data());

    const GuardedArray input(left);
    const GuardedArray biases(bias);
    const GuardedArray<float> output(rows * columns);
    kernels::Product product{
        .input = {.data = input.data(), .rowStride = depth, .runLength = depth},
        .weights = panel.data(),
        .rows = rows,
        .columns = columns,
        .output = output.data(),
        .outputStride = columns,
        .bias = bias.empty() ? nullptr : biases.data(),
        .scales = {.columnScales = scales.data()}};
    const int64_t scaleAt = roundUp(depth / 2, lanes);
    const GuardedArray<float> narrow(rows * (scaleAt + lanes));
    if (half.narrowRows != nullptr) {
      half.narrowRows(
          {.input = product.input, .rows = rows, .target = narrow.data(), .scaleAt = scaleAt});
      product.input = {.data = narrow.data(), .rowStride = scaleAt + lanes, .runLength = depth / 2};
      product.scales.rowScales = narrow.data() + scaleAt;
    }
    half.multiply(product, width, {});
    return output.values();
  }

  /// Whole numbers from -3 to 3, whose short sums are exact in either type.
  static std::vector<float> smallIntegers(int64_t count, uint32_t seed) {
    std::vector<float> values = randomFloats(count, seed, -3.5, 3.5);
    for (float& value : values) {
      value = std::round(value);
    }
    return values;
  }
};

TEST_P(HalfGemmKernel, MultipliesEveryTileShape) {
  for (int64_t columns = 1; columns <= kernels().gemm.widestPanel; ++columns) {
    for (int64_t rows = 1; rows <= 10; ++rows) {
      const int64_t depth = rows == 10 ? 262 : 2 + 2 * ((rows + columns) % 11);
      const std::vector<float> left = smallIntegers(rows * depth, 1);
      const std::vector<float> right = smallIntegers(depth * columns, 2);
      const std::vector<float> bias = smallIntegers(columns, 3);
      std::vector<float> expected;
      for (int64_t cell = 0; cell < rows * columns; ++cell) {
        float sum = bias[cell % columns];
        for (int64_t step = 0; step < depth; ++step) {
          sum += left[cell / columns * depth + step] * right[step * columns + cell % columns];
        }
        expected.push_back(sum);
      }
      ASSERT_EQ(multiply(fp16(), left, right, depth, bias), expected) << rows << " by " << columns;
      ASSERT_EQ(multiply(bf16(), left, right, depth, bias), expected) << rows << " by " << columns;
    }
  }
}

TEST_P(HalfGemmKernel, RoundsWeightsToNearest) {
  std::vector<float> weights = randomFloats(200, 4, -2, 2);
  weights.insert(weights.end(),
                 {1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F, 1 + 0x3p-8F, 2 - 0x1p-20F});
  for (const float weight : weights) {
    ASSERT_EQ(multiply(fp16(), {0, 1}, {0, weight}, 2)[0], toFloat(toFloat16(weight)));
    ASSERT_EQ(multiply(bf16(), {1, 0}, {weight, 0}, 2)[0], toFloat(toBFloat16(weight)));
  }
}

TEST_P(HalfGemmKernel, KeepsTheRangeOfFloat32) {
  for (const HalfGemmKernels* half : {&fp16(), &bf16()}) {
    EXPECT_EQ(multiply(*half, {0x1p40F, 0x1p41F}, {0x1p-60F, 0x1p30F, 0x1p-61F, 0x1p30F}, 2),
              (std::vector<float>{0x1p-19F, 0x3p70F}));
    EXPECT_EQ(multiply(*half, {1, 1}, {INFINITY, 2, 1, 3}, 2), (std::vector<float>{INFINITY, 5}));
    EXPECT_TRUE(std::isnan(multiply(*half, {NAN, 1}, {1, 1}, 2)[0]));
    EXPECT_FALSE(std::isfinite(multiply(*half, {1, 1}, {NAN, 1}, 2)[0]));
  }
}

TEST_P(HalfGemmKernel, ALongSumDoesNotOverflow) {
  std::vector<float> input(512, 200);
  input.resize(1024, -200);
  EXPECT_EQ(multiply(fp16(), input, std::vector<float>(1024, 1), 1024)[0], 0);
  EXPECT_EQ(multiply(fp16(), std::vector<float>(4096, 256), std::vector<float>(4096, 4), 4096)[0],
            0x1p22F);
}

LINNET_ON_TIERS(HalfGemmKernel, detectedTier().cappedTiers());

}  // namespace
}  // namespace linnet::test
