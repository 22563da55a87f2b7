#include "backend/cpu/kernels/integer_gemm.h"

#include <numeric>

#include "base/arithmetic.h"
#include "byte_reference.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

class IntegerGemmTest : public TierTest {
 protected:
  /// The sums, with rows of `product.columns`. The padding of the input is not zero.
  static std::vector<int32_t> multiply(kernels::IntegerProduct product, const uint8_t* input,
                                       int64_t depth, const kernels::IntegerWeights& weights) {
    const kernels::IntegerGemmKernels& gemm = kernels().integerGemm;
    const int64_t width = roundUp(product.columns, kernels().lanes);
    product.rowStride = product.paddedDepth = roundUp(std::max<int64_t>(depth, 1), gemm.depthStep);
    const auto padded = randomIntegers(product.rows * product.rowStride, 9);
    for (int64_t row = 0; row < product.rows; ++row) {
      std::copy_n(input + row * depth, depth, padded.data() + row * product.rowStride);
    }
    const GuardedArray<std::byte> converted(padded.size() * gemm.elementBytes);
    product.input = padded.data();
    if (gemm.convert != nullptr) {
      gemm.convert(padded.data(), padded.size(), converted.data());
      product.input = converted.data();
    }
    const GuardedArray<std::byte> panel(gemm.panelBytes(product.paddedDepth, product.columns));
    std::fill_n(panel.data(), panel.size(), std::byte{0x5A});
    gemm.pack(weights, depth, product.columns, panel.data());
    const GuardedArray<int32_t> sums(product.rows * width);
    product.panel = panel.data();
    product.sums = {sums.data(), width};
    gemm.multiply(product);
    std::vector<int32_t> result;
    for (int64_t row = 0; row < product.rows; ++row) {
      result.insert(result.end(), &sums[row * width], &sums[row * width] + product.columns);
    }
    return result;
  }
};

TEST_P(IntegerGemmTest, MatchesPlainSumsAtEveryTileEdge) {
  for (int64_t columns = 1; columns <= kernels().integerGemm.panelWidth;
       columns += 1 + columns / 16) {
    for (int64_t rows = 1; rows <= 19; ++rows) {
      const int64_t taps = 1 + rows % 3;
      const int64_t channels = 1 + (rows * 5 + columns) % 23;
      const int64_t depth = taps * channels;
      const bool byColumn = columns % 2 == 0;
      const auto input = randomIntegers(rows * depth, 1);
      const auto bytes = randomIntegers(depth * columns, 2);
      const auto bias = randomIntegers<int32_t>(columns, 3, -100000, 100000);
      const kernels::IntegerWeights weights{.data = bytes.data(),
                                            .depthStride = byColumn ? 1 : columns,
                                            .columnStride = byColumn ? depth : 1,
                                            .isUnsigned = rows % 2 == 0,
                                            .taps = taps};
      const auto zeroPoint = static_cast<int32_t>(rows * 13);
      std::vector<int32_t> expected;
      for (int64_t index = 0; index < rows * columns; ++index) {
        int32_t sum = bias[index % columns];
        for (int64_t step = 0; step < depth; ++step) {
          const uint8_t byte =
              bytes[(step % channels * taps + step / channels) * weights.depthStride +
                    index % columns * weights.columnStride];
          sum += (input[index / columns * depth + step] - zeroPoint) *
                 (weights.isUnsigned ? byte - 128 : static_cast<int8_t>(byte));
        }
        expected.push_back(sum);
      }
      ASSERT_EQ(
          multiply({.rows = rows, .zeroPoint = zeroPoint, .columns = columns, .bias = bias.data()},
                   input.data(), depth, weights),
          expected)
          << rows << " x " << depth << " x " << columns;
    }
  }
}

TEST_P(IntegerGemmTest, GivesTheBiasAtDepthZero) {
  const std::vector<int32_t> bias{7, -9};
  const uint8_t unread = 1;
  EXPECT_EQ(multiply({.rows = 1, .zeroPoint = 3, .columns = 2, .bias = bias.data()}, &unread, 0,
                     {.data = &unread, .depthStride = 2, .columnStride = 1}),
            bias);
}

TEST_P(IntegerGemmTest, NeverSaturates) {
  const std::vector<uint8_t> input(64, 255);
  std::vector<uint8_t> weights(64, 127);
  weights.resize(128, 0x80);
  EXPECT_EQ(multiply({.rows = 1, .columns = 2}, input.data(), 64,
                     {.data = weights.data(), .depthStride = 1, .columnStride = 64}),
            (std::vector<int32_t>{2072640, -2088960}));
}

TEST_P(IntegerGemmTest, IsExactWhereOnlySomePairsOfWeightsCouldSaturate) {
  constexpr int64_t kDepth = 96;
  constexpr int8_t kPairs[][2] = {{64, 64},     {64, 65},   {-64, -64}, {-128, -1},
                                  {-128, -128}, {127, 127}, {127, -128}};
  const int64_t columns = kernels().integerGemm.panelWidth;
  auto random = randomIntegers(kDepth, 4);
  std::vector<uint8_t> input(random.data(), random.data() + kDepth);
  input.resize(2 * kDepth, 255);
  input.resize(3 * kDepth, 0);
  for (int seed = 0; seed < 20; ++seed) {
    const auto weights = randomIntegers<int8_t>(columns * kDepth, seed, -60, 60);
    const auto places = randomIntegers<int32_t>(2 * seed + 1, seed, 0, columns * kDepth / 2 - 1);
    for (int64_t index = 0; index < places.size(); ++index) {
      std::copy_n(kPairs[(index + seed) % std::size(kPairs)], 2,
                  &weights[2 * int64_t{places[index]}]);
    }
    std::vector<int32_t> expected;
    for (int64_t index = 0; index < 3 * columns; ++index) {
      const uint8_t* row = &input[index / columns * kDepth];
      expected.push_back(
          std::inner_product(row, row + kDepth, &weights[index % columns * kDepth], 0));
    }
    ASSERT_EQ(multiply({.rows = 3, .columns = columns}, input.data(), kDepth,
                       {.data = reinterpret_cast<const uint8_t*>(weights.data()),
                        .depthStride = 1,
                        .columnStride = kDepth}),
              expected)
        << "seed " << seed;
  }
}

LINNET_ON_EVERY_INTEGER_TIER(IntegerGemmTest);

}  // namespace
}  // namespace linnet::test
