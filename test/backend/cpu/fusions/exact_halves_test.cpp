#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "backend/cpu/kernels/kernels.h"
#include "support/numbers.h"
#include "support/test_model.h"
#include "system/cpu_features.h"

namespace linnet::test {
namespace {

class ExactHalves : public testing::TestWithParam<DataType> {
 protected:
  static constexpr int64_t kWords = 203;
  static constexpr int64_t kWidth = 66;

  void SetUp() override {
    if (kernels::kernelsFor(chosenTier()).lanes < 8) {
      GTEST_SKIP() << "this tier keeps float32";
    }
  }

  /// Of sizes down to fp16's denormals, and ending in `last`.
  static Constant halves(const Dims& dims, uint32_t seed, float last = 1) {
    const Constant random = randomTensor(dims, seed);
    std::vector<double> values(random.count());
    for (int64_t index = 0; index < random.count(); ++index) {
      values[index] = std::ldexp(random.real(index), -static_cast<int>(index % 23));
    }
    const Constant narrow = tensor(GetParam(), dims, values);
    for (int64_t index = 0; index < narrow.count(); ++index) {
      values[index] = narrow.real(index);
    }
    values.back() = last;
    return tensor(kFloat32, dims, values);
  }

  /// Looks up each word, and gives its row, its scores by the same table, its keys and its values.
  void buildDecoder(const Constant& valueWeights, bool returnsCache = true) {
    const ValueId table = model.constant(halves({kWords, kWidth}, 1));
    const ValueId rows = model.add("Gather", {table, model.input(kInt64, {-1})});
    const ValueId states = model.add("Tanh", {rows});
    model.output(rows);
    model.output(model.add("Gemm", {rows, table}, {{"transB", int64_t{1}}}));
    for (const Constant& weights : {halves({kWidth, kWidth}, 2), valueWeights}) {
      const ValueId result = model.add("MatMul", {states, model.constant(weights)});
      model.output(returnsCache ? model.add("Unsqueeze", {result, model.integers({0, 1})})
                                : result);
    }
  }

  /// Checks the results, and counts the products whose weights are in 16 bits.
  int64_t countNarrowProducts(Precision precision = Precision::kFp32) const {
    std::vector<int64_t> words(kWords);
    std::iota(words.begin(), words.end(), 0);
    for (const Constant& input : {int64s({1}, {kWords - 1}), int64s({kWords}, words)}) {
      const auto expected = model.run({input}, {.threads = 1, .optimize = false});
      const auto actual = model.run({input}, {.threads = 2, .precision = precision});
      EXPECT_EQ(actual[0], expected[0]);
      for (size_t index = 1; index < expected.size(); ++index) {
        EXPECT_TRUE(
            matches(actual[index], expected[index], precision == Precision::kFp32 ? 1e-6 : 2e-2));
      }
    }
    return std::ranges::count_if(
        model.executedOperators({int64s({1}, {0})}, &OperatorProfile::algorithm),
        [](const std::string& algorithm) { return algorithm.ends_with("16 weights"); });
  }

  TestModel model;
};

TEST_P(ExactHalves, ADecoderHoldsItsWeightsOnceAndAtHalfTheSize) {
  buildDecoder(halves({kWidth, kWidth}, 3));
  EXPECT_EQ(countNarrowProducts(), 2);
  Session session = check(model.load().createSession());
  run(session, {int64s({1}, {0})});
  EXPECT_LT(session.runtime().memoryUse().weights, 0.7 * (kWords + 2 * kWidth) * kWidth * 4);
}

TEST_P(ExactHalves, TheTableIsReadExactlyAtLowerPrecisionsToo) {
  buildDecoder(halves({kWidth, kWidth}, 3));
  countNarrowProducts(Precision::kFp16);
  countNarrowProducts(Precision::kBf16);
}

TEST_P(ExactHalves, OneLongerWeightKeepsItsLayerAndItsSiblingsInFloat32) {
  buildDecoder(halves({kWidth, kWidth}, 3, 1 + 0x1p-11F));
  EXPECT_EQ(countNarrowProducts(), 1);
}

TEST_P(ExactHalves, OnlyBf16HoldsATinyWeight) {
  buildDecoder(halves({kWidth, kWidth}, 3, 0x1p-25F));
  EXPECT_EQ(countNarrowProducts(), GetParam() == kBFloat16 ? 2 : 1);
}

TEST_P(ExactHalves, OnlyBf16HoldsALargeWeightBesideSmallOnes) {
  buildDecoder(halves({kWidth, kWidth}, 3, 0x1p15F));
  EXPECT_EQ(countNarrowProducts(), GetParam() == kBFloat16 ? 2 : 1);
}

TEST_P(ExactHalves, AModelWithoutACacheIsLeftAlone) {
  buildDecoder(halves({kWidth, kWidth}, 3), /*returnsCache=*/false);
  EXPECT_EQ(countNarrowProducts(), 0);
}

TEST_P(ExactHalves, ADecoderWhoseSessionHoldsItsCachesIsNarrowedToo) {
  const ValueId states = model.add("MatMul", {model.input(kFloat32, {1, -1, kWidth}),
                                              model.constant(halves({kWidth, kWidth}, 1))});
  const ValueId keys = model.input(kFloat32, {1, 1, -1, kWidth});
  const ValueId values = model.input(kFloat32, {1, 1, -1, kWidth});
  for (const ValueId result :
       model.addWithOutputs(3, "Attention", {states, states, states, kNoValue, keys, values},
                            {{"is_causal", int64_t{1}},
                             {"q_num_heads", int64_t{1}},
                             {"kv_num_heads", int64_t{1}}})) {
    model.output(result);
  }
  Session session = check(
      model.load().createSession({.state = {{"input_1", "output_1"}, {"input_2", "output_2"}}}));
  const Constant token = randomTensor({1, 1, kWidth}, 2);
  check(session.setInput(0, viewOf(token)));
  const std::vector<OperatorProfile> steps = check(session.profile()).operators;
  EXPECT_THAT(steps, testing::Contains(testing::Field(&OperatorProfile::op, "WriteToCache")));
  EXPECT_THAT(steps, testing::Contains(testing::Field(&OperatorProfile::algorithm,
                                                      testing::EndsWith("16 weights"))));
}

INSTANTIATE_TEST_SUITE_P(Formats, ExactHalves, testing::Values(kFloat16, kBFloat16));

/// Weights that are stored in 16 bits stay so on every tier.
class StoredHalves : public ExactHalves {
 protected:
  void SetUp() override {}

  ValueId widened(const Dims& dims, uint32_t seed) {
    const Attributes toHalves{{"to", static_cast<int64_t>(GetParam())}};
    return model.cast(model.constant(runOperator("Cast", {halves(dims, seed)}, toHalves)),
                      kFloat32);
  }
};

TEST_P(StoredHalves, AreNeverWidenedInMemoryAndATiedTableIsHeldOnce) {
  const ValueId table = widened({kWords, kWidth}, 1);
  const ValueId rows = model.add("Gather", {table, model.input(kInt64, {-1})});
  const ValueId states = model.add("Tanh", {rows});
  model.output(rows);
  model.output(model.add("MatMul", {rows, model.add("Transpose", {table})}));
  for (const ValueId weights :
       {widened({kWidth, kWidth}, 2), model.add("Transpose", {widened({kWidth, kWidth}, 3)})}) {
    const ValueId result = model.add("MatMul", {states, weights});
    model.output(model.add("Unsqueeze", {result, model.integers({0, 1})}));
  }
  EXPECT_EQ(countNarrowProducts(), 2);
  countNarrowProducts(Precision::kFp16);
  countNarrowProducts(Precision::kBf16);
  EXPECT_EQ(model.executedOperators({int64s({1}, {0})}).front(), "PackedGather");
  Session session = check(model.load().createSession());
  run(session, {int64s({1}, {0})});
  EXPECT_LT(session.runtime().memoryUse().weights, 0.7 * (kWords + 2 * kWidth) * kWidth * 4);
}

/// A lone row takes the parts of a deep panel in another order than several rows do.
TEST_P(StoredHalves, ADeepProductGivesOneRowTheBitsThatItHasAmongOthers) {
  constexpr int64_t kDepth = 4200;
  const ValueId input = model.input(kFloat32, {1, 1, -1, kDepth});
  const ValueId product = model.add("MatMul", {input, widened({kDepth, 150}, 1)});
  model.output(
      model.add("Tanh", {model.add("Add", {product, model.constant(randomTensor({150}, 2))})}));
  model.output(input);
  const std::vector<float> values = randomFloats(5 * kDepth, 3, -0.1F, 0.1F);
  const Constant first = floats({1, 1, 1, kDepth}, {values.begin(), values.begin() + kDepth});
  EXPECT_EQ(model.executedOperators({first}).front(), "HalfMatMul");
  const Constant lone = model.run({first}, {.threads = 2})[0];
  const Constant several = model.run({floats({1, 1, 5, kDepth}, values)})[0];
  EXPECT_TRUE(std::ranges::equal(lone.values<float>(), several.values<float>().first(150)));
  EXPECT_TRUE(matches(lone, model.run({first}, {.optimize = false})[0]));
}

INSTANTIATE_TEST_SUITE_P(Formats, StoredHalves, testing::Values(kFloat16, kBFloat16));

}  // namespace
}  // namespace linnet::test
