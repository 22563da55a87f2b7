#include "backend/cpu/kernels/sparse_gemm.h"

#include <bit>
#include <cmath>

#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"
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

class SparseGemmKernel : public TierTest {
 protected:
  void SetUp() override {
    if (kernels().gemm.sparse == nullptr) {
      GTEST_SKIP() << "this tier does not skip zeros";
    }
  }

  static const kernels::SparseGemmKernels& sparse() { return *kernels().gemm.sparse; }

  /// Both kernels add to the same outputs in place. Returns the sparse kernel's.
  static std::vector<float> expectSameAsDense(Product product, int64_t distance) {
    const std::vector<float> addend = randomFloats(product.rows * product.columns, 3);
    const GuardedArray bias(randomFloats(product.columns, 4));
    const GuardedArray actual(addend);
    product.addend = product.output = actual.data();
    product.addendStride = product.outputStride = product.columns;
    product.bias = bias.data();
    sparse().multiply(product, distance);

    const GuardedArray expected(addend);
    const int64_t width = kernels().gemm.panelWidth;
    for (int64_t column = 0; column < product.columns; column += width) {
      Product panel = product;
      panel.weights += column / width * distance;
      panel.columns = std::min(width, product.columns - column);
      panel.addend = panel.output = expected.data() + column;
      panel.bias += column;
      kernels().gemm.multiply(panel, width, {});
    }
    for (int64_t index = 0; index < actual.size(); ++index) {
      if (actual[index] != expected[index] &&
          !(std::isnan(actual[index]) && std::isnan(expected[index]))) {
        ADD_FAILURE() << actual[index] << " is not " << expected[index] << " at " << index << " of "
                      << product.rows << " by " << product.columns;
        break;
      }
    }
    return actual.values();
  }
};

TEST_P(SparseGemmKernel, GivesTheValuesOfTheDenseKernelAtEveryEdge) {
  const int64_t width = kernels().gemm.panelWidth;
  for (int64_t panels = sparse().fewestPanels; panels <= sparse().mostPanels; ++panels) {
    for (const int64_t depth : {1, 9, 63, 64, 65, 200}) {
      for (const int64_t rows : {1, 13, 66, 67, 140}) {
        const GuardedArray input(withZeros(rows * depth, rows % 2 == 0 ? 0 : 0.9F));
        const GuardedArray weights(randomFloats(panels * depth * width, 2));
        const auto kind = depth % 2 == 0 ? Activation::Kind::kClamp : Activation::Kind::kTanh;
        expectSameAsDense({.input = {.data = input.data(), .rowStride = depth, .runLength = depth},
                           .weights = weights.data(),
                           .rows = rows,
                           .columns = panels * width - (rows - 1) % kernels().lanes,
                           .activation = {kind, -1, 1.5}},
                          depth * width);
      }
    }
  }
}

TEST_P(SparseGemmKernel, ReadsPatchesInPlace) {
  // A 2x2 window over 5x6 pixels of 35 channels, from its second output on.
  constexpr int64_t kChannels = 35;
  const int64_t columns = int64_t{sparse().fewestPanels} * kernels().gemm.panelWidth;
  const GuardedArray image(withZeros(30 * kChannels, 0));
  const GuardedArray weights(randomFloats(4 * kChannels * columns, 2));
  const std::vector<int64_t> runOffsets{0, 6 * kChannels};
  expectSameAsDense({.input = {.data = image.data(),
                               .rowStride = kChannels,
                               .runLength = 2 * kChannels,
                               .runCount = 2,
                               .runOffsets = runOffsets.data(),
                               .rowsPerLine = 5,
                               .lineStride = 6 * kChannels,
                               .firstRow = 1},
                     .weights = weights.data(),
                     .rows = 19,
                     .columns = columns},
                    4 * kChannels * kernels().gemm.panelWidth);
}

TEST_P(SparseGemmKernel, KeepsTheNanOfAnInputAndOfZeroTimesInfinity) {
  constexpr int64_t kDepth = 100;
  const int64_t width = kernels().gemm.panelWidth;
  const int64_t columns = sparse().fewestPanels * width;
  const GuardedArray input(std::vector<float>(2 * kDepth));
  const GuardedArray weights(randomFloats(kDepth * columns, 2));
  input[kDepth + 3] = NAN;
  weights[kDepth * columns - 1] = INFINITY;
  const std::vector<float> results =
      expectSameAsDense({.input = {.data = input.data(), .rowStride = kDepth, .runLength = kDepth},
                         .weights = weights.data(),
                         .rows = 2,
                         .columns = columns},
                        kDepth * width);
  EXPECT_TRUE(std::isfinite(results[0]));
  EXPECT_TRUE(std::isnan(results[columns - 1]));
  EXPECT_TRUE(std::isnan(results[columns]));
}

TEST_P(SparseGemmKernel, FlushesAndSignsAZeroAsTheDenseKernelDoes) {
  constexpr int64_t kDepth = 70;
  const int64_t width = kernels().gemm.panelWidth;
  const int64_t columns = sparse().fewestPanels * width;
  const GuardedArray input(std::vector<float>(2 * kDepth));
  const GuardedArray weights(std::vector<float>(kDepth * columns, -1));
  weights[kDepth * columns - 1] = 1;
  const FloatModeScope flushing(Denormals::kFlush);
  for (const float start : {-0.0F, -1e-40F, 1e-40F}) {
    const GuardedArray bias(std::vector<float>(columns, start));
    const GuardedArray output(std::vector<float>(2 * columns, 5));
    sparse().multiply({.input = {.data = input.data(), .rowStride = kDepth, .runLength = kDepth},
                       .weights = weights.data(),
                       .rows = 2,
                       .columns = columns,
                       .output = output.data(),
                       .outputStride = columns,
                       .bias = bias.data()},
                      kDepth * width);
    for (int64_t index = 0; index < output.size(); ++index) {
      const float expected = std::signbit(start) && index % columns != columns - 1 ? -0.0F : 0.0F;
      ASSERT_EQ(std::bit_cast<uint32_t>(output[index]), std::bit_cast<uint32_t>(expected)) << index;
    }
  }
}

TEST_P(SparseGemmKernel, PaysOnlyWithManyZerosAndRows) {
  const auto pays = [](int64_t rows, int64_t depth, float least) {
    const GuardedArray input(withZeros(rows * depth, least));
    return sparse().pays({.data = input.data(), .rowStride = depth, .runLength = depth}, rows);
  };
  EXPECT_TRUE(pays(49, 70, 0.4F));
  EXPECT_FALSE(pays(49, 70, -0.7F));
  EXPECT_FALSE(pays(49, 70, -1));
  EXPECT_FALSE(pays(1, 70, 0.4F));
  EXPECT_FALSE(pays(49, 3, 0.4F));
}

LINNET_ON_EVERY_TIER(SparseGemmKernel);

}  // namespace
}  // namespace linnet::test
