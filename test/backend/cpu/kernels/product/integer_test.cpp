#include <numeric>

#include "../byte_reference.h"
#include "kernel_test.h"

namespace linnet::test {
namespace {

class ByteKernel : public KernelTest {
 protected:
  /// Of dense rows by weights that are stored by column.
  static std::vector<int32_t> sumsOf(const std::vector<uint8_t>& input, int64_t rows,
                                     const void* weights, int64_t columns,
                                     DataType type = DataType::kInt8,
                                     const int32_t* bias = nullptr) {
    const int64_t depth = std::ssize(input) / rows;
    const GuardedArray guarded(input);
    const GuardedArray<int32_t> sums(rows * columns);
    multiply(
        {.format = WeightFormat::kInt8, .rows = rows, .depth = depth},
        {guarded.data(), depth, depth},
        {{.data = weights, .type = type, .depthStride = 1, .columnStride = depth}}, columns,
        {.output = sums.data(), .outputStride = columns, .bias = bias, .type = DataType::kInt32});
    return sums.values();
  }
};

TEST_P(ByteKernel, GivesTheBiasAtDepthZero) {
  const std::vector<int32_t> bias{7, -9};
  const int8_t unread = 1;
  EXPECT_EQ(sumsOf({}, 1, &unread, 2, DataType::kInt8, bias.data()), bias);
}

TEST_P(ByteKernel, TakesUnsignedWeightsAs128Less) {
  const std::vector<uint8_t> weights{0, 128, 255};
  EXPECT_EQ(sumsOf({1, 10, 100}, 1, weights.data(), 1, DataType::kUInt8)[0], 12700 - 128);
}

TEST_P(ByteKernel, NeverSaturates) {
  std::vector<uint8_t> weights(64, 127);
  weights.resize(128, 0x80);
  EXPECT_EQ(sumsOf(std::vector<uint8_t>(64, 255), 1, weights.data(), 2),
            (std::vector<int32_t>{2072640, -2088960}));
}

TEST_P(ByteKernel, IsExactWhereOnlySomePairsOfWeightsCouldSaturate) {
  constexpr int64_t kDepth = 96;
  constexpr int8_t kPairs[][2] = {{64, 64},     {64, 65},   {-64, -64}, {-128, -1},
                                  {-128, -128}, {127, 127}, {127, -128}};
  const int64_t columns = kernel().panelWidth;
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
    ASSERT_EQ(sumsOf(input, 3, weights.data(), columns), expected) << "seed " << seed;
  }
}

LINNET_ON_KERNELS(ByteKernel, listedKernels({WeightFormat::kInt8}));

}  // namespace
}  // namespace linnet::test
