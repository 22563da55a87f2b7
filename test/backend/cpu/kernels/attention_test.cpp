#include "backend/cpu/kernels/attention.h"

#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

constexpr std::array<int64_t, 9> kAttentionLengths{1, 3, 4, 8, 15, 16, 17, 64, 83};

class AttentionKernelTest : public TierTest {};

TEST_P(AttentionKernelTest, WeighsScoresOverTwoBlocksAsOneSoftmax) {
  constexpr int64_t kRows = 7;
  constexpr float kScale = 0.7F;
  for (const int64_t keys : kAttentionLengths) {
    for (const bool biased : {false, true}) {
      const int64_t stride = roundUp(keys, kernels().lanes);
      std::vector<float> given = randomFloats(2 * kRows * stride, 1, -9, 9);
      // The first row sees nothing of the first block.
      std::fill_n(given.begin(), keys, -std::numeric_limits<float>::infinity());
      const GuardedArray<float> scores(given);
      const GuardedArray<float> bias(randomFloats(2 * kRows * keys, 2));
      const GuardedArray<float> maxima(kRows);
      const GuardedArray<float> sums(kRows);
      const GuardedArray<float> corrections(kRows);
      for (int64_t block = 0; block < 2; ++block) {
        kernels().attention.weighScores({.scores = &scores[block * kRows * stride],
                                         .scoreStride = stride,
                                         .rows = kRows,
                                         .keys = keys,
                                         .scale = kScale,
                                         .bias = biased ? &bias[block * kRows * keys] : nullptr,
                                         .biasStride = keys,
                                         .maxima = maxima.data(),
                                         .sums = sums.data(),
                                         .corrections = block == 1 ? corrections.data() : nullptr});
      }
      for (int64_t row = 0; row < kRows; ++row) {
        std::vector<float> actual;
        std::vector<float> expected;
        float total = 0;
        for (int64_t key = 0; key < 2 * keys; ++key) {
          const int64_t line = key / keys * kRows + row;
          const int64_t index = line * stride + key % keys;
          actual.push_back(scores[index] * (key < keys ? corrections[row] : 1) / sums[row]);
          total += expected.emplace_back(
              std::exp(given[index] * kScale + (biased ? bias[line * keys + key % keys] : 0)));
        }
        for (float& weight : expected) {
          weight /= total;
        }
        ASSERT_TRUE(allClose(actual, expected, 2e-6)) << keys << " keys, row " << row;
      }
    }
  }
}

TEST_P(AttentionKernelTest, ScalesAndDotsStridedRows) {
  constexpr int64_t kRows = 6;
  for (const int64_t length : kAttentionLengths) {
    const int64_t stride = length + 2;
    std::vector<float> expected = randomFloats((kRows - 1) * stride + length, 3);
    const GuardedArray<float> rows(expected);
    const GuardedArray<float> vector(randomFloats(length, 4));
    const GuardedArray<float> products(kRows);
    kernels().attention.dotRows(rows.data(), stride, kRows, length, vector.data(), products.data());
    kernels().attention.scaleRows(rows.data(), stride, kRows, length, products.data());
    std::vector<float> sums(kRows);
    for (int64_t row = 0; row < kRows; ++row) {
      for (int64_t index = 0; index < length; ++index) {
        sums[row] += expected[row * stride + index] * vector[index];
        expected[row * stride + index] *= products[row];
      }
    }
    EXPECT_TRUE(allClose(products.values(), sums)) << length;
    EXPECT_EQ(rows.values(), expected) << length;
  }
}

LINNET_ON_EVERY_TIER(AttentionKernelTest);

}  // namespace
}  // namespace linnet::test
