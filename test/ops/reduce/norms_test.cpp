#include <gmock/gmock.h>

#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::HasSubstr;

Attributes withoutEpsilon(Attributes attributes = {}) {
  attributes.set("epsilon", 0.0f);
  return attributes;
}

class Norms : public testing::TestWithParam<DataType> {
 protected:
  static Constant of(const Dims& dims, const std::vector<double>& values) {
    return tensor(GetParam(), dims, values);
  }

  static void expectNear(const Constant& actual, const Constant& expected) {
    EXPECT_TRUE(matches(actual, expected, GetParam() == kFloat16 ? 2e-3 : 1e-6));
  }
};

TEST_P(Norms, LayerNormGivesItsStatistics) {
  const std::vector<Constant> results = runOperatorWithOutputs(
      3, "LayerNormalization", {of({2, 2}, {1, 5, 8, 0}), of({2}, {2, 3}), of({2}, {10, 20})},
      withoutEpsilon());
  expectNear(results[0], of({2, 2}, {8, 23, 12, 17}));
  expectNear(results[1], floats({2, 1}, {3, 4}));
  expectNear(results[2], floats({2, 1}, {0.5f, 0.25f}));
}

TEST_P(Norms, LayerNormBroadcastsItsScaleAndBias) {
  expectNear(
      runOperator("LayerNormalization",
                  {of({2, 2}, {1, 5, 8, 0}), of({2, 1}, {2, 3}), of({}, {10})}, withoutEpsilon()),
      of({2, 2}, {8, 12, 13, 7}));
}

TEST_P(Norms, RmsNormSpansTheTrailingAxes) {
  expectNear(
      runOperator("RMSNormalization", {of({1, 2, 2}, {1, 7, -5, 5}), of({2, 2}, {5, 5, 1, 2})},
                  withoutEpsilon({{"axis", int64_t{1}}})),
      of({1, 2, 2}, {1, 7, -1, 2}));
}

TEST_P(Norms, InstanceAndGroupNormsScaleEachChannel) {
  const Constant scale = of({2}, {2, 3});
  const Constant bias = of({2}, {10, 20});
  expectNear(runOperator("InstanceNormalization",
                         {of({2, 2, 2}, {1, 5, 8, 0, 3, 2, 0, 1}), scale, bias}, withoutEpsilon()),
             of({2, 2, 2}, {8, 12, 23, 17, 12, 8, 17, 23}));
  expectNear(runOperator("GroupNormalization", {of({1, 2, 2}, {1, 7, -1, -7}), scale, bias},
                         withoutEpsilon({{"num_groups", int64_t{1}}})),
             of({1, 2, 2}, {10.4, 12.8, 19.4, 15.8}));
}

TEST_P(Norms, BatchNormUsesGivenOrCurrentStatistics) {
  const std::vector<std::optional<Constant>> inputs{of({2, 2, 1}, {1, 8, 5, 0}), of({2}, {2, 3}),
                                                    of({2}, {10, 20}), of({2}, {1, 2}),
                                                    of({2}, {16, 4})};
  expectNear(runOperator("BatchNormalization", inputs, withoutEpsilon()),
             of({2, 2, 1}, {10, 29, 12, 17}));
  const std::vector<Constant> trained =
      runOperatorWithOutputs(3, "BatchNormalization", inputs,
                             withoutEpsilon({{"momentum", 0.75f}, {"training_mode", int64_t{1}}}));
  expectNear(trained[0], of({2, 2, 1}, {8, 23, 12, 17}));
  expectNear(trained[1], of({2}, {1.5, 2.5}));
  expectNear(trained[2], of({2}, {13, 7}));
}

TEST_P(Norms, LpAndMeanVarianceNormsLeaveFlatRowsAtZero) {
  const Constant input = of({2, 2}, {3, -4, 0, 0});
  expectNear(runOperator("LpNormalization", {input}), of({2, 2}, {0.6, -0.8, 0, 0}));
  expectNear(runOperator("MeanVarianceNormalization", {input}, {{"axes", Integers{1}}}),
             of({2, 2}, {1, -1, 0, 0}));
}

INSTANTIATE_TEST_SUITE_P(Types, Norms, testing::Values(kFloat16, kFloat32, kFloat64));

TEST(ResponseNorm, AnEvenWindowReachesForwards) {
  const Constant input = floats({1, 3, 1, 2}, {3, 0, 4, 4, 0, 3});
  Attributes attributes{{"alpha", 2.0f}, {"bias", 1e-12f}, {"beta", 0.5f}, {"size", int64_t{2}}};
  EXPECT_TRUE(matches(runOperator("LRN", {input}, attributes),
                      floats({1, 3, 1, 2}, {0.6f, 0, 1, 0.8f, 0, 1})));
  attributes.erase("beta");
  EXPECT_TRUE(matches(runOperator("LRN", {input}, attributes),
                      floats({1, 3, 1, 2}, {0.268328f, 0, 0.5f, 0.357771f, 0, 0.57735f})));
}

TEST(NormRules, RefuseListsOfTheWrongLength) {
  const Constant input = randomTensor({1, 4, 2}, 1);
  const Constant three = randomTensor({3}, 2);
  const Constant four = randomTensor({4}, 3);
  EXPECT_THAT(refusal([&] {
                runOperator("LayerNormalization", {input, three});
              }),
              HasSubstr("does not broadcast"));
  EXPECT_THAT(refusal([&] {
                runOperator("InstanceNormalization", {input, four, three});
              }),
              HasSubstr("channels"));
  EXPECT_THAT(
      refusal([&] {
        runOperator("GroupNormalization", {input, four, four}, {{"num_groups", int64_t{3}}});
      }),
      HasSubstr("num_groups"));
}

TEST(LpNormalization, TakesRowsOfAnyMagnitude) {
  EXPECT_TRUE(matches(
      runOperator("LpNormalization", {floats({3, 2}, {3e20F, -4e20F, 3e-30F, 4e-30F, 0, 0})}),
      floats({3, 2}, {0.6F, -0.8F, 0.6F, 0.8F, 0, 0})));
}

}  // namespace
}  // namespace linnet::test
