#include "backend/cpu/kernels/attention.h"

#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/half.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

constexpr std::array<int64_t, 8> kAttentionLengths{1, 3, 8, 15, 16, 17, 64, 83};

class AttentionKernelTest : public TierTest {
 protected:
  /// Every width of a narrow block, and then of a wide one.
  std::vector<int64_t> widths() const {
    std::vector<int64_t> result;
    for (int64_t width = 1; width < lanes() && width <= kernels::kNarrowBlockQueries; width *= 2) {
      result.push_back(width);
    }
    for (int64_t vectors = 1; vectors <= kernels::kWideBlockVectors; ++vectors) {
      result.push_back(vectors * lanes());
    }
    return result;
  }

  int64_t lanes() const { return kernels().lanes; }

  /// Where one element of a query or an output lies.
  int64_t placeOf(int64_t query, int64_t element, int64_t width, int64_t size) const {
    return width < lanes() ? query * size + element : element * width + query;
  }

  /// A factor for each query, repeated to fill a vector.
  std::vector<float> factorsFor(int64_t width, uint32_t seed) const {
    std::vector<float> factors = randomFloats(width, seed);
    for (int64_t lane = width; lane < lanes(); ++lane) {
      factors.push_back(factors[lane % width]);
    }
    return factors;
  }

  static int64_t scoreRoom(int64_t keys, int64_t width) {
    return roundUp(keys, kernels::kScoreKeysPadding) * width;
  }

  void checkKeys(int64_t width, int64_t keys, int64_t size, bool keeps) const {
    const int64_t stride = size + 2;
    const GuardedArray<float> rows(randomFloats((keys - 1) * stride + size, 1));
    const GuardedArray<float> queries(randomFloats(width * size, 2));
    const GuardedArray<float> fresh(factorsFor(width, 3));
    const GuardedArray<float> kept(factorsFor(width, 4));
    std::vector<float> expected = randomFloats(scoreRoom(keys, width), 5);
    const GuardedArray<float> scores(expected);
    kernels().attention.multiplyKeys({scores.data(), keys, width}, queries.data(),
                                     {rows.data(), stride, size},
                                     {fresh.data(), keeps ? kept.data() : nullptr}, {});
    expected.resize(keys * width);
    for (int64_t index = 0; index < keys * width; ++index) {
      const int64_t query = index % width;
      float sum = 0;
      for (int64_t element = 0; element < size; ++element) {
        sum +=
            rows[index / width * stride + element] * queries[placeOf(query, element, width, size)];
      }
      expected[index] = sum * fresh[query] + (keeps ? expected[index] * kept[query] : 0);
    }
    EXPECT_TRUE(allClose(std::vector(scores.data(), scores.data() + keys * width), expected));
  }

  void checkValues(int64_t width, int64_t keys, int64_t size, bool keeps) const {
    const int64_t stride = size + 2;
    const GuardedArray<float> rows(randomFloats((keys - 1) * stride + size, 1));
    const GuardedArray<float> weights(randomFloats(keys * width, 2));
    const GuardedArray<float> fresh(randomFloats(width, 3));
    const GuardedArray<float> kept(randomFloats(width, 4));
    const int64_t room = width < lanes() ? size : roundUp(size, kernels::kOutputElementsPadding);
    std::vector<float> expected = randomFloats(room * width, 5);
    const GuardedArray<float> outputs(expected);
    kernels().attention.multiplyValues({weights.data(), keys, width}, {rows.data(), stride, size},
                                       {fresh.data(), keeps ? kept.data() : nullptr},
                                       outputs.data(), {});
    expected.resize(size * width);
    for (int64_t index = 0; index < size * width; ++index) {
      const int64_t query = index % width;
      float sum = 0;
      for (int64_t key = 0; key < keys; ++key) {
        sum += rows[key * stride + index / width] * weights[key * width + query];
      }
      float& output = expected[placeOf(query, index / width, width, size)];
      output = sum * fresh[query] + (keeps ? output * kept[query] : 0);
    }
    EXPECT_TRUE(allClose(std::vector(outputs.data(), outputs.data() + size * width), expected));
  }

  void checkSoftmax(int64_t width, int64_t keys) const {
    const int64_t room = scoreRoom(keys, width);
    std::vector<float> given = randomFloats(2 * room, 1, -9, 9);
    // The first query sees nothing of the first block.
    for (int64_t key = 0; key < keys; ++key) {
      given[key * width] = -std::numeric_limits<float>::infinity();
    }
    const GuardedArray<float> scores(given);
    const int64_t count = std::max(width, lanes());
    const GuardedArray<float> maxima(std::vector(count, std::numeric_limits<float>::lowest()));
    const GuardedArray<float> sums(std::vector(count, 0.0F));
    const GuardedArray<float> corrections(count);
    const GuardedArray<float> reciprocals(count);
    for (int64_t block = 0; block < 2; ++block) {
      kernels().attention.weighScores({&scores[block * room], keys, width},
                                      {maxima.data(), sums.data(), corrections.data(),
                                       block == 1 ? reciprocals.data() : nullptr});
    }
    for (int64_t query = 0; query < width; ++query) {
      std::vector<float> actual;
      std::vector<float> expected;
      float total = 0;
      for (int64_t key = 0; key < 2 * keys; ++key) {
        const int64_t index = key / keys * room + key % keys * width + query;
        actual.push_back(scores[index] * (key < keys ? corrections : reciprocals)[query]);
        total += expected.emplace_back(std::exp(given[index]));
      }
      for (float& weight : expected) {
        weight /= total;
      }
      ASSERT_TRUE(allClose(actual, expected, 2e-6)) << "query " << query;
    }
  }
};

TEST_P(AttentionKernelTest, MultipliesStridedKeysAndValues) {
  for (const int64_t width : widths()) {
    for (const int64_t keys : kAttentionLengths) {
      for (const int64_t size : kAttentionLengths) {
        SCOPED_TRACE(testing::Message() << width << " by " << keys << " by " << size);
        for (const bool keeps : {false, true}) {
          checkKeys(width, keys, size, keeps);
          checkValues(width, keys, size, keeps);
        }
      }
    }
  }
}

TEST_P(AttentionKernelTest, ReadsHalvesAsTheFloatsThatTheyStandFor) {
  const kernels::AttentionKernels& attention = kernels().attention;
  for (int64_t width = 1; attention.readsHalves && width < std::min<int64_t>(lanes(), 5);
       width *= 2) {
    for (const auto& [keys, vectors] : {std::pair(1, 1), {17, 4}, {83, 5}}) {
      const int64_t size = vectors * lanes();
      std::vector<float> floats = randomFloats(keys * size, 1);
      const GuardedArray<uint16_t> halves(keys * size);
      for (int64_t index = 0; index < keys * size; ++index) {
        halves[index] = toFloat16(floats[index]).bits;
        floats[index] = toFloat(Float16{halves[index]});
      }
      const auto attend = [&, count = keys](const kernels::TokenRows& rows) {
        const std::vector<float> factors = factorsFor(width, 3);
        std::vector<float> scores(scoreRoom(count, width));
        std::vector<float> outputs = randomFloats(width * size, 2);
        attention.multiplyKeys({scores.data(), count, width}, outputs.data(), rows,
                               {factors.data()}, {});
        attention.multiplyValues({scores.data(), count, width}, rows, {factors.data()},
                                 outputs.data(), {});
        return outputs;
      };
      EXPECT_EQ(attend({halves.data(), size, size, true}), attend({floats.data(), size, size}));
    }
  }
}

TEST_P(AttentionKernelTest, WeighsScoresOverTwoBlocksAsOneSoftmax) {
  for (const int64_t width : widths()) {
    for (const int64_t keys : kAttentionLengths) {
      SCOPED_TRACE(testing::Message() << width << " by " << keys);
      checkSoftmax(width, keys);
    }
  }
}

TEST_P(AttentionKernelTest, TransposesFloats) {
  for (const int64_t rows : {lanes(), lanes() + 1, 3 * lanes()}) {
    for (const int64_t columns : {lanes(), 3 * lanes() - 1}) {
      const GuardedArray<float> source(randomFloats(rows * columns, 1));
      const GuardedArray<float> target(rows * columns);
      kernels().attention.transpose({{}, {rows, 4, 4 * columns}, {columns, 4 * rows, 4}, 4},
                                    reinterpret_cast<const std::byte*>(source.data()),
                                    reinterpret_cast<std::byte*>(target.data()));
      for (int64_t index = 0; index < rows * columns; ++index) {
        ASSERT_EQ(target[index], source[index % columns * rows + index / columns]);
      }
    }
  }
}

TEST_P(AttentionKernelTest, RotatesPairsAndCopiesTheRest) {
  for (const int64_t pairs : kAttentionLengths) {
    for (const bool interleaved : {false, true}) {
      const int64_t size = 2 * pairs + pairs % 3;
      std::vector<float> expected = randomFloats(2 * size, 1);
      const GuardedArray<float> input(expected);
      const GuardedArray<float> cosines(randomFloats(pairs, 2));
      const GuardedArray<float> sines(randomFloats(pairs, 3));
      const GuardedArray<float> output(2 * size);
      kernels().attention.rotate({cosines.data(), sines.data(), pairs, interleaved, 2, size, size},
                                 input.data(), output.data());
      for (int64_t index = 0; index < 2 * pairs; ++index) {
        const int64_t pair = index % pairs;
        const int64_t first = index / pairs * size + (interleaved ? 2 * pair : pair);
        const int64_t second = first + (interleaved ? 1 : pairs);
        expected[first] = input[first] * cosines[pair] - input[second] * sines[pair];
        expected[second] = input[first] * sines[pair] + input[second] * cosines[pair];
      }
      EXPECT_TRUE(allClose(output.values(), expected)) << pairs;
    }
  }
}

TEST_P(AttentionKernelTest, TakesAStepOfLinearAttention) {
  constexpr int64_t kKeySize = 5;
  const GuardedArray<float> key(randomFloats(kKeySize, 1));
  const GuardedArray<float> decays(randomFloats(kKeySize, 2));
  const GuardedArray<float> queries(randomFloats(2 * kKeySize, 3));
  for (const int64_t size : kAttentionLengths) {
    for (const bool corrects : {false, true}) {
      const GuardedArray<float> value(randomFloats(size, 4));
      std::vector<float> expectedState = randomFloats(kKeySize * size, 5);
      const GuardedArray<float> state(expectedState);
      const GuardedArray<float> outputs(2 * size);
      kernels().attention.stepLinear({key.data(), value.data(), decays.data(), queries.data(), 2,
                                      kKeySize, size, 0.5F, 3, corrects},
                                     state.data(), state.data(), outputs.data());
      std::vector<float> expected(2 * size);
      for (int64_t column = 0; column < size; ++column) {
        float update = value[column];
        for (int64_t row = 0; row < kKeySize; ++row) {
          expectedState[row * size + column] *= decays[row];
          update -= corrects ? key[row] * expectedState[row * size + column] : 0;
        }
        for (int64_t row = 0; row < kKeySize; ++row) {
          const float element = expectedState[row * size + column] += 0.5F * key[row] * update;
          expected[column] += 3 * queries[row] * element;
          expected[size + column] += 3 * queries[kKeySize + row] * element;
        }
      }
      EXPECT_TRUE(allClose(state.values(), expectedState)) << size;
      EXPECT_TRUE(allClose(outputs.values(), expected)) << size;
    }
  }
}

LINNET_ON_EVERY_TIER(AttentionKernelTest);

}  // namespace
}  // namespace linnet::test
