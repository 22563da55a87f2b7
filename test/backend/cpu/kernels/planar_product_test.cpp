#include "backend/cpu/kernels/planar_product.h"

#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

using kernels::PlanarProduct;

class PlanarProductKernel : public TierTest {};

TEST_P(PlanarProductKernel, MatchesThePlainSumsForAnyRowsAndLines) {
  const std::vector<PlanarProduct::Step> steps{{0, 2}, {1, 0}, {7, 1}};
  for (int64_t trial = 0; trial < 21; ++trial) {
    const int64_t ways = trial < 14 ? 1 : 2;
    const int64_t count = ways * (1 + trial % 14);
    const int64_t width = kernels().lanes + (count - 1) * 3 + trial % 2 * 70;
    const int64_t lines = 1 + count % 4;
    const int64_t pixels = lines * width;
    const int64_t inputWidth = width + 7;
    const bool isAffine = count % 3 != 0;
    const GuardedArray input(randomFloats(lines * inputWidth, 1));
    const GuardedArray weights(randomFloats(3 * count, 2));
    const GuardedArray scales(randomFloats(count, 3));
    const GuardedArray bias(randomFloats(count, 4));
    std::vector<PlanarProduct::Row> rows;
    std::vector<float> expected(count * pixels);
    for (int64_t row = 0; row < count; ++row) {
      const int64_t channel = count - 1 - row;
      rows.push_back({.output = row * pixels, .weight = 3 * row, .channel = channel});
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        float sum = 0;
        for (const PlanarProduct::Step& step : steps) {
          sum += weights[3 * row + step.weight] *
                 input[step.input + pixel / width * inputWidth + pixel % width];
        }
        expected[(row / ways * pixels + pixel) * ways + row % ways] =
            isAffine ? sum * scales[channel] + bias[channel] : sum;
      }
    }
    const GuardedArray<float> output(count * pixels);
    kernels().planarProduct.multiply({.steps = steps.data(),
                                      .stepCount = std::ssize(steps),
                                      .rows = rows.data(),
                                      .rowCount = count,
                                      .input = input.data(),
                                      .weights = weights.data(),
                                      .scales = isAffine ? scales.data() : nullptr,
                                      .bias = isAffine ? bias.data() : nullptr,
                                      .output = output.data(),
                                      .interleaves = ways == 2,
                                      .prefetches = trial % 3 == 0,
                                      .width = width,
                                      .lines = lines,
                                      .inputLineStride = inputWidth,
                                      .outputLineStride = ways * width});
    EXPECT_TRUE(allClose(output.values(), expected)) << count << " rows";
  }
}

LINNET_ON_EVERY_TIER(PlanarProductKernel);

}  // namespace
}  // namespace linnet::test
