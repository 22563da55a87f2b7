#include "backend/cpu/kernels/neural.h"

#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

using GuardedFloats = GuardedArray<float>;

constexpr std::array<int64_t, 9> kNeuralLengths{1, 3, 4, 8, 15, 16, 17, 64, 83};

class NeuralKernelTest : public TierTest {};

TEST_P(NeuralKernelTest, WeighsScoresOverTwoBlocksAsOneSoftmax) {
  constexpr int64_t kRows = 7;
  constexpr float kScale = 0.7F;
  for (const int64_t keys : kNeuralLengths) {
    for (const bool biased : {false, true}) {
      const int64_t stride = roundUp(keys, kernels().lanes);
      std::vector<float> given = randomFloats(2 * kRows * stride, 1, -9, 9);
      // The first row sees nothing of the first block.
      std::fill_n(given.begin(), keys, -std::numeric_limits<float>::infinity());
      const GuardedFloats scores(given);
      const GuardedFloats bias(randomFloats(2 * kRows * keys, 2));
      const GuardedFloats maxima(kRows);
      const GuardedFloats sums(kRows);
      const GuardedFloats corrections(kRows);
      for (int64_t block = 0; block < 2; ++block) {
        kernels().neural.weighScores({.scores = &scores[block * kRows * stride],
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

TEST_P(NeuralKernelTest, ScalesAndDotsStridedRows) {
  constexpr int64_t kRows = 6;
  for (const int64_t length : kNeuralLengths) {
    const int64_t stride = length + 2;
    std::vector<float> expected = randomFloats((kRows - 1) * stride + length, 3);
    const GuardedFloats rows(expected);
    const GuardedFloats vector(randomFloats(length, 4));
    const GuardedFloats products(kRows);
    kernels().neural.dotRows(rows.data(), stride, kRows, length, vector.data(), products.data());
    kernels().neural.scaleRows(rows.data(), stride, kRows, length, products.data());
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

TEST_P(NeuralKernelTest, BlendsRuns) {
  const std::vector<int64_t> firstTaps{0, 2, 2, 5};
  const std::vector<float> weights = randomFloats(5, 5);
  for (const int64_t length : kNeuralLengths) {
    const std::vector<int64_t> offsets{9, 2, 5, 3, 9};
    const GuardedFloats source(randomFloats(7 + length, 6));
    const GuardedFloats start(randomFloats(length, 7));
    const GuardedFloats target(3 * length + 2);
    kernels().neural.blend({.source = source.data(),
                            .sourceOffset = -2,
                            .firstTaps = firstTaps.data(),
                            .offsets = offsets.data(),
                            .weights = weights.data(),
                            .positions = 3,
                            .length = length,
                            .target = target.data(),
                            .targetStride = length + 1,
                            .start = start.data()});
    std::vector<float> expected(target.size());
    for (int64_t position = 0; position < 3; ++position) {
      for (int64_t index = 0; index < length; ++index) {
        float& sum = expected[position * (length + 1) + index] = start[index];
        for (int64_t tap = firstTaps[position]; tap < firstTaps[position + 1]; ++tap) {
          sum += weights[tap] * source[offsets[tap] - 2 + index];
        }
      }
    }
    EXPECT_TRUE(allClose(target.values(), expected)) << length;
  }
}

TEST_P(NeuralKernelTest, BlendsPoints) {
  const GuardedFloats source(randomFloats(11, 8));
  for (const int64_t positions : kNeuralLengths) {
    const GuardedArray<int32_t> offsets(3 * positions);
    const GuardedFloats weights(randomFloats(offsets.size(), 9));
    std::vector<float> expected(positions);
    for (int32_t entry = 0; entry < offsets.size(); ++entry) {
      offsets[entry] = entry * 7 % 11;
      expected[entry % positions] += weights[entry] * source[offsets[entry]];
    }
    const GuardedFloats target(positions);
    kernels().neural.blendPoints({offsets.data(), weights.data(), 3, positions}, source.data(),
                                 target.data());
    EXPECT_TRUE(allClose(target.values(), expected)) << positions;
  }
}

TEST_P(NeuralKernelTest, StepsAnLstm) {
  for (const int64_t size : kNeuralLengths) {
    const GuardedFloats gates(randomFloats(4 * size, 10, -6, 6));
    std::vector<float> expectedCell = randomFloats(size, 11);
    std::vector<float> expectedHidden(size);
    const GuardedFloats cell(expectedCell);
    const GuardedFloats hidden(size);
    kernels().neural.stepLstm(gates.data(), cell.data(), hidden.data(), size);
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

LINNET_ON_EVERY_TIER(NeuralKernelTest);

}  // namespace
}  // namespace linnet::test
