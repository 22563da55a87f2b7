#include <cmath>
#include <limits>
#include <numeric>

#include "support/tabulate.h"

namespace linnet::test {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// Turns the product at [batch, head, query, key] into a score.
using Scorer = FunctionRef<double(double, const Dims&)>;

Constant plainWeights(const Constant& query, const Constant& key, Scorer scorer) {
  Dims dims = query.dims();
  dims[3] = key.dims()[2];
  const std::span<const float> queries = query.values<float>();
  const std::span<const float> keys = key.values<float>();
  const int64_t size = key.dims()[3];
  std::vector<double> weights;
  forEachPosition(dims, [&](const Dims& i) {
    const int64_t head = i[0] * dims[1] + i[1];
    const float* left = &queries[(head * dims[2] + i[2]) * size];
    const float* right = &keys[(head / (dims[1] / key.dims()[1]) * dims[3] + i[3]) * size];
    weights.push_back(std::exp(scorer(std::inner_product(left, left + size, right, 0.0), i)));
  });
  for (auto row = weights.begin(); row != weights.end(); row += dims[3]) {
    const double sum = std::accumulate(row, row + dims[3], 0.0);
    std::transform(row, row + dims[3], row,
                   [&](double weight) { return sum == 0 ? 0 : weight / sum; });
  }
  return tensor(kFloat32, dims, weights);
}

Constant plainAttention(const Constant& query, const Constant& key, const Constant& value,
                        Scorer scorer) {
  const Constant weights = plainWeights(query, key, scorer);
  const int64_t keys = value.dims()[2];
  Dims dims = query.dims();
  dims[3] = value.dims()[3];
  return tabulate(dims, [&](const Dims& i) {
    const int64_t head = i[0] * dims[1] + i[1];
    const float* row = &weights.values<float>()[(head * dims[2] + i[2]) * keys];
    const float* column =
        &value.values<float>()[head / (dims[1] / value.dims()[1]) * keys * dims[3] + i[3]];
    double sum = 0;
    for (int64_t index = 0; index < keys; ++index) {
      sum += double{row[index]} * column[index * dims[3]];
    }
    return sum;
  });
}

TEST(Attention, MatchesAtEveryBlockEdge) {
  for (const auto& [queries, keys, size, valueSize] : std::vector<std::array<int64_t, 4>>{
           {1, 1, 1, 1}, {1, 300, 16, 32}, {2, 19, 5, 7}, {25, 65, 8, 70}, {7, 600, 4, 3}}) {
    const Constant query = randomTensor({2, 4, queries, size}, 1);
    const Constant key = randomTensor({2, 2, keys, size}, 2, -3, 3);
    const Constant value = randomTensor({2, 2, keys, valueSize}, 3);
    const Constant bias = randomTensor({2, 1, queries, keys}, 4);
    const double scale = 1 / std::sqrt(size);
    EXPECT_TRUE(matches(runOperator("Attention", {query, key, value}),
                        plainAttention(query, key, value, [&](double product, const Dims&) {
                          return product * scale;
                        })));
    EXPECT_TRUE(matches(runOperator("Attention", {query, key, value, bias}, {{"scale", 0.25F}}),
                        plainAttention(query, key, value, [&](double product, const Dims& i) {
                          return product / 4 + at(bias, {i[0], 0, i[2], i[3]});
                        })));
  }
}

TEST(Attention, TakesEveryNumberOfQueriesInEveryGroup) {
  const Constant key = randomTensor({1, 2, 131, 5}, 2, -3, 3);
  const Constant value = randomTensor({1, 2, 131, 3}, 3);
  for (const int64_t group : {1, 2, 3, 7, 50}) {
    for (const int64_t queries : {1, 2, 3, 4, 5, 8, 9, 17, 24, 49, 55, 64, 105}) {
      if (group * queries > 200) {
        continue;
      }
      const Constant query = randomTensor({1, 2 * group, queries, 5}, 1);
      const Constant bias = randomTensor({2 * group, queries % 2 == 0 ? 1 : queries, 131}, 4);
      const auto scorer = [&](double product, const Dims& i) {
        const double added = at(bias, {i[1], i[2] % bias.dims()[1], i[3]});
        return i[3] <= i[2] + 130 - queries ? product + added : kHidden;
      };
      const auto outputs = runOperatorWithOutputs(
          4, "Attention", {query, key, value, bias, std::nullopt, std::nullopt, int64s({1}, {130})},
          {{"scale", 1.0F}, setting("is_causal", 1), setting("qk_matmul_output_mode", 3)});
      SCOPED_TRACE(concat(group, " heads of ", queries));
      EXPECT_TRUE(matches(outputs[0], plainAttention(query, key, value, scorer)));
      EXPECT_TRUE(matches(outputs[3], plainWeights(query, key, scorer)));
    }
  }
}

TEST(Attention, JoinsThePartsOfManyKeysThoughSomeAreWhollyHidden) {
  const Constant key = randomTensor({3, 1, 1100, 16}, 2, -3, 3);
  const Constant value = randomTensor({3, 1, 1100, 19}, 3);
  const Integers counts{1100, 300, 40};
  for (const auto& [group, queries] : {std::pair(1, 1), {3, 1}, {7, 1}, {4, 8}}) {
    const Constant query = randomTensor({3, group, queries, 16}, 1);
    // The second query sees nothing.
    const auto biasAt = [](int64_t row, int64_t index) {
      return row == 1 || (index > 30 && index < 700) ? kHidden : 0.0;
    };
    const Constant bias =
        tabulate({queries, 1100}, [&](const Dims& i) { return biasAt(i[0], i[1]); });
    EXPECT_TRUE(matches(runOperator("Attention", {query, key, value, bias, std::nullopt,
                                                  std::nullopt, int64s({3}, counts)}),
                        plainAttention(query, key, value, [&](double product, const Dims& i) {
                          return i[3] < counts[i[0]] ? product / 4 + biasAt(i[2], i[3]) : kHidden;
                        })));
  }
}

TEST(Attention, CausalQueriesFollowThePast) {
  const Constant query = randomTensor({1, 2, 50, 4}, 1);
  const Constant keys = randomTensor({1, 2, 290, 4}, 2);
  const Constant values = randomTensor({1, 2, 290, 4}, 3);
  const auto part = [](const Constant& whole, int64_t first, int64_t count) {
    return tabulate({1, 2, count, 4}, [&](const Dims& i) {
      return at(whole, {0, i[1], first + i[2], i[3]});
    });
  };
  const auto outputs =
      runOperatorWithOutputs(3, "Attention",
                             {query, part(keys, 240, 50), part(values, 240, 50), std::nullopt,
                              part(keys, 0, 240), part(values, 0, 240)},
                             {setting("is_causal", 1)});
  EXPECT_TRUE(
      matches(outputs[0], plainAttention(query, keys, values, [](double product, const Dims& i) {
                return i[3] <= i[2] + 240 ? product / 2 : kHidden;
              })));
  EXPECT_EQ(outputs[1], keys);
  EXPECT_EQ(outputs[2], values);
}

TEST(Attention, CapsThenMasksAndShowsItsWeights) {
  const Constant query = randomTensor({2, 1, 3, 4}, 1, -3, 3);
  const Constant key = randomTensor({2, 1, 5, 4}, 2, -3, 3);
  const Constant value = randomTensor({2, 1, 5, 2}, 3);
  const Constant shortMask = tensor(kBool, {1, 4}, {1, 0, 1, 1});
  const auto scorer = [](double product, const Dims& i) {
    return i[3] == 1 || i[3] >= (i[0] == 0 ? 4 : 3) ? kHidden : 1.5 * std::tanh(product / 3);
  };
  const auto outputs = runOperatorWithOutputs(
      4, "Attention",
      {query, key, value, shortMask, std::nullopt, std::nullopt, int64s({2}, {5, 3})},
      {{"softcap", 1.5F}, setting("qk_matmul_output_mode", 3)});
  EXPECT_TRUE(matches(outputs[0], plainAttention(query, key, value, scorer)));
  EXPECT_TRUE(matches(outputs[3], plainWeights(query, key, scorer)));
}

TEST(Attention, WindowsFollowTheEndOfEachSequence) {
  const Constant key = randomTensor({3, 1, 330, 8}, 2);
  const Constant value = randomTensor({3, 1, 330, 16}, 3);
  const Integers counts{330, 20, 0};
  for (const auto& [queries, left, right, causal] : std::vector<std::array<int64_t, 4>>{
           {1, 3, -1, 1}, {30, 0, 0, 0}, {30, 290, 5, 1}, {30, -1, 2, 0}, {30, 40, INT64_MAX, 0}}) {
    const Constant query = randomTensor({3, 2, queries, 8}, 1);
    const auto scorer = [&, queries = queries, left = left, right = causal != 0 ? 0 : right](
                            double product, const Dims& i) {
      const int64_t ahead = i[3] - (i[2] + counts[i[0]] - queries);
      return i[3] < counts[i[0]] && (left < 0 || -ahead <= left) && ahead <= right ? product
                                                                                   : kHidden;
    };
    const auto outputs = runOperatorWithOutputs(
        4, "Attention",
        {query, key, value, std::nullopt, std::nullopt, std::nullopt, int64s({3}, counts)},
        {{"scale", 1.0F},
         setting("left_window_size", left),
         setting("right_window_size", right),
         setting("is_causal", causal),
         setting("qk_matmul_output_mode", 3)});
    EXPECT_TRUE(matches(outputs[0], plainAttention(query, key, value, scorer))) << left;
    EXPECT_TRUE(matches(outputs[3], plainWeights(query, key, scorer))) << left;
  }
}

TEST(Attention, OnlyAQueryThatSeesNoKeyGivesZeros) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const Constant query = floats({1, 1, 4, 1}, {0, kInfinity, 0, std::nanf("")});
  const Constant key = floats({1, 1, 2, 1}, {1, 1});
  const Constant value = floats({1, 1, 2, 1}, {10, 20});
  // A mask of one column broadcasts over the keys.
  const Constant result = runOperator(
      "Attention", {query, key, value, floats({4, 1}, {-kInfinity, -kInfinity, kLowest, 0})});
  EXPECT_EQ(result.real(0), 0);
  EXPECT_EQ(result.real(1), 0);
  EXPECT_EQ(result.real(2), 15);
  EXPECT_TRUE(std::isnan(result.real(3)));
}

TEST(Attention, AppliesAnExtremeScaleBeforeTheProduct) {
  const Constant query = floats({1, 1, 1, 1}, {0x1p66F});
  const Constant keys = floats({1, 1, 2, 1}, {0x1p66F, 0});
  const Constant values = floats({1, 1, 2, 1}, {1, 0});
  EXPECT_TRUE(matches(runOperator("Attention", {query, keys, values}, {{"scale", 0x1p-132F}}),
                      floats({1, 1, 1, 1}, {0.7310586F})));
}

TEST(Attention, RefusesACountOfKeysThatIsOutOfRange) {
  const Constant heads = randomTensor({1, 1, 4, 2}, 1);
  for (const int64_t count : {-1, 5}) {
    EXPECT_THAT(refusal([&] {
                  runOperator("Attention", {heads, heads, heads, std::nullopt, std::nullopt,
                                            std::nullopt, int64s({1}, {count})});
                }),
                testing::HasSubstr(concat("entry ", count)));
  }
}

TEST(Attention, TakesEmptyBatchesAndSequences) {
  for (const auto& [batch, queries, keys] :
       std::vector<std::array<int64_t, 3>>{{0, 3, 5}, {2, 0, 5}, {2, 3, 0}}) {
    const Constant query = randomTensor({batch, queries, 8}, 1);
    const Constant key = randomTensor({batch, keys, 8}, 2);
    const Constant zeros = tabulate(query.dims(), [](const Dims&) { return 0; });
    const auto outputs = runOperatorWithOutputs(
        3, "Attention", {query, key, key}, {setting("q_num_heads", 2), setting("kv_num_heads", 2)});
    EXPECT_TRUE(matches(outputs[0], zeros));
    EXPECT_EQ(outputs[1].dims(), Dims({batch, 2, keys, 4}));

    TestModel model;
    const ValueId x = model.input(kFloat32, {-1, -1, 8});
    const ValueId memory =
        model.add("Slice", {x, model.integers({0}), model.integers({keys}), model.integers({1})});
    const ValueId scores = model.add("MatMul", {x, model.transpose(memory, {0, 2, 1})});
    model.output(model.add("MatMul", {model.add("Softmax", {scores}), memory}));
    EXPECT_TRUE(matches(model.run({query})[0], zeros));
  }
}

TEST(Attention, ReadsHeadsSideBySide) {
  const Constant heads = randomTensor({2, 3, 5, 4}, 1);
  const auto merged = [](const Constant& split) {
    return tabulate({2, 5, 12}, [&](const Dims& i) {
      return at(split, {i[0], i[2] / 4, i[1], i[2] % 4});
    });
  };
  const Constant input = merged(heads);
  EXPECT_TRUE(matches(runOperator("Attention", {input, input, input},
                                  {setting("q_num_heads", 3), setting("kv_num_heads", 3)}),
                      merged(plainAttention(heads, heads, heads, [](double product, const Dims&) {
                        return product / 2;
                      }))));
  EXPECT_THAT(refusal([&] {
                runOperator("Attention", {input, input, input},
                            {setting("q_num_heads", 5), setting("kv_num_heads", 5)});
              }),
              testing::HasSubstr("5 equal parts"));
}

TEST(RotaryEmbedding, RotatesPairsByTheirPosition) {
  const Constant input = floats({1, 1, 5}, {1, 2, 3, 4, 5});
  const Constant cosines = floats({2, 2}, {1, 1, 0, -1});
  const Constant sines = floats({2, 2}, {0, 0, 1, 0});
  const auto rotate = [&](int64_t position, int64_t interleaved) {
    return runOperator("RotaryEmbedding", {input, cosines, sines, int64s({1, 1}, {position})},
                       {setting("num_heads", 1), setting("rotary_embedding_dim", 4),
                        setting("interleaved", interleaved)});
  };
  EXPECT_TRUE(matches(rotate(1, 0), floats({1, 1, 5}, {-3, -2, 1, -4, 5})));
  EXPECT_TRUE(matches(rotate(1, 1), floats({1, 1, 5}, {-2, 1, -3, -4, 5})));
  EXPECT_THAT(refusal([&] { rotate(2, 0); }), testing::HasSubstr("outside a cache of 2"));
}

TEST(LinearAttention, DecaysAndCorrectsItsState) {
  // The state goes from 4 to 2 + 1 * 0.5 * (6 - 2) = 4, and then to 2 + 2 * 1 * (3 - 4) = 0.
  const auto column = [](float first, float second) { return floats({1, 2, 1}, {first, second}); };
  const float half = std::log(0.5F);
  const auto outputs =
      runOperatorWithOutputs(2, "LinearAttention",
                             {column(3, 5), column(1, 2), column(6, 3), floats({1, 1, 1, 1}, {4}),
                              column(half, half), column(0.5F, 1)},
                             {setting("q_num_heads", 1), setting("kv_num_heads", 1)});
  EXPECT_TRUE(matches(outputs[0], column(12, 0)));
  EXPECT_TRUE(matches(outputs[1], floats({1, 1, 1, 1}, {0})));
}

TEST(CausalConvWithState, ContinuesFromItsState) {
  TestModel model;
  const auto outputs = model.addWithOutputs(
      2, "CausalConvWithState",
      {model.input(kFloat32, {1, 1, -1}), model.constant(floats({1, 1, 3}, {100, 10, 1})), kNoValue,
       model.input(kFloat32, {1, 1, 2})});
  model.output(outputs[0]);
  model.output(outputs[1]);
  const auto results = model.run({floats({1, 1, 3}, {3, 4, 5}), floats({1, 1, 2}, {1, 2})});
  EXPECT_TRUE(matches(results[0], floats({1, 1, 3}, {123, 234, 345})));
  EXPECT_TRUE(matches(results[1], floats({1, 1, 2}, {4, 5})));
}

}  // namespace
}  // namespace linnet::test
