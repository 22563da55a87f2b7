#include <gmock/gmock.h>

#include <limits>

#include "backend/cpu/cpu_passes.h"
#include "support/test_model.h"

namespace linnet::test {
namespace {

constexpr int64_t kBatch = 2;
constexpr int64_t kTokens = 11;
constexpr int64_t kWidth = 16;
constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

/// The parameter says whether the batch and the tokens are known at load.
class HoistSlices : public testing::TestWithParam<bool> {
 protected:
  HoistSlices() : tokens_(feed({kBatch, kTokens, kWidth}, {-1, -1, kWidth})) {}

  ValueId feed(const Dims& dims, const Dims& varying) {
    inputs_.push_back(randomTensor(dims, ++seed_));
    return model_.input(kFloat32, GetParam() ? dims : varying);
  }

  ValueId weights(const Dims& dims) {
    return model_.constant(randomTensor(dims, ++seed_, -0.4F, 0.4F));
  }

  ValueId dense(ValueId id) {
    return model_.add("Add",
                      {model_.add("MatMul", {id, weights({kWidth, kWidth})}), weights({kWidth})});
  }

  ValueId attendCausally(ValueId id) {
    return model_.add(
        "Attention", {dense(id), dense(id), dense(id)},
        {{"q_num_heads", int64_t{2}}, {"kv_num_heads", int64_t{2}}, {"is_causal", int64_t{1}}});
  }

  /// As exporters write it.
  ValueId attendInSteps(ValueId id, ValueId mask) {
    const auto heads = [&](const Integers& order) {
      return model_.transpose(model_.add("Reshape", {dense(id), model_.integers({0, 0, 2, 8})}),
                              order);
    };
    const ValueId queries = heads({0, 2, 1, 3});
    ValueId scores = model_.add("MatMul", {queries, heads({0, 2, 3, 1})});
    scores = mask != kNoValue ? model_.add("Add", {scores, mask}) : scores;
    const ValueId shares = model_.add("Softmax", {scores});
    const ValueId attended = model_.add("MatMul", {shares, heads({0, 2, 1, 3})});
    return model_.add("Reshape",
                      {model_.transpose(attended, {0, 2, 1, 3}), model_.integers({0, 0, kWidth})});
  }

  ValueId restOfLayer(ValueId attended) {
    const ValueId sum = model_.add("Add", {dense(attended), tokens_});
    const ValueId normal = model_.add("LayerNormalization", {sum, weights({kWidth})});
    return model_.add("Add", {dense(model_.add("Gelu", {dense(normal)})), sum});
  }

  ValueId gather(ValueId id, int index, int64_t axis = 1) {
    return model_.add("Gather", {id, model_.scalar(kInt64, index)}, {{"axis", axis}});
  }

  ValueId slice(ValueId id, int64_t start, int64_t end) {
    return model_.add(
        "Slice", {id, model_.integers({start}), model_.integers({end}), model_.integers({-2})});
  }

  /// Checks the results against those of the graph as it is written. Returns how many tokens of
  /// one sample went through a dense layer, summed over the layers.
  double denseTokens(const std::vector<ValueId>& results) {
    for (const ValueId id : results) {
      model_.output(id);
    }
    const std::vector<Constant> expected = model_.run(inputs_, {.threads = 1, .optimize = false});
    Session session = check(model_.load().createSession({.threads = 1}));
    const std::vector<Constant> actual = run(session, inputs_);
    for (size_t index = 0; index < expected.size(); ++index) {
      EXPECT_TRUE(matches(actual[index], expected[index]));
    }
    double flops = 0;
    for (const OperatorProfile& step : check(session.profile()).operators) {
      flops += step.op == "FusedMatMul" || step.op == "SiblingMatMuls" ? step.flops : 0;
    }
    return flops / (2 * kBatch * kWidth * kWidth);
  }

  TestModel model_;
  std::vector<Constant> inputs_;
  uint32_t seed_ = 0;
  ValueId tokens_;
};

INSTANTIATE_TEST_SUITE_P(KnownSizes, HoistSlices, testing::Bool());

TEST_P(HoistSlices, OnlyKeysAndValuesNeedEveryToken) {
  EXPECT_EQ(denseTokens({gather(restOfLayer(attendInSteps(tokens_, kNoValue)), 0)}),
            2 * kTokens + 4);
}

TEST_P(HoistSlices, TakesTheLastTokenBySlice) {
  const ValueId mask = feed({kBatch, 1, 1, kTokens}, {kBatch, 1, 1, -1});
  const ValueId layer = dense(dense(attendInSteps(tokens_, mask)));
  EXPECT_EQ(denseTokens({slice(layer, -1, kToTheEnd)}), 2 * kTokens + 3);
}

TEST_P(HoistSlices, SlicesFromAMaskOfEachQuery) {
  const ValueId mask = feed({kTokens, kTokens}, {-1, -1});
  // A mask of unknown size might have just one row, so it has to stay whole.
  EXPECT_EQ(denseTokens({gather(dense(attendInSteps(tokens_, mask)), -3)}),
            GetParam() ? 2 * kTokens + 2 : 3 * kTokens + 1);
}

TEST_P(HoistSlices, StopsAtCausalAttention) {
  EXPECT_EQ(denseTokens({gather(restOfLayer(attendCausally(tokens_)), 4)}), 3 * kTokens + 3);
}

TEST_P(HoistSlices, SlicesFromAConstantOfEachToken) {
  const ValueId placed = model_.add("Add", {dense(tokens_), weights({kTokens, kWidth})});
  EXPECT_EQ(denseTokens({gather(dense(placed), 7)}), GetParam() ? 2 : kTokens + 1);
}

TEST_P(HoistSlices, SlicesOneSample) {
  EXPECT_EQ(denseTokens({gather(dense(dense(tokens_)), 1, 0)}), 2.0 * kTokens / kBatch);
}

TEST_P(HoistSlices, KeepsWhatAnOutputNeedsWhole) {
  const ValueId hidden = dense(tokens_);
  EXPECT_EQ(denseTokens({gather(dense(hidden), 0), hidden}), kTokens + 1);
}

TEST_P(HoistSlices, KeepsWhatTwoSlicesNeedWhole) {
  const ValueId hidden = dense(tokens_);
  EXPECT_EQ(denseTokens({gather(dense(hidden), 0), gather(dense(hidden), 1)}), kTokens + 2);
}

TEST_P(HoistSlices, LeavesColumnsAndLongerSlices) {
  EXPECT_EQ(denseTokens({gather(dense(tokens_), 3, -1), slice(dense(tokens_), 1, kToTheEnd)}),
            2 * kTokens);
}

TEST_P(HoistSlices, StopsAtANormOverTheTokens) {
  const ValueId normal =
      model_.add("LayerNormalization", {dense(tokens_), weights({kWidth})}, {{"axis", int64_t{1}}});
  EXPECT_EQ(denseTokens({gather(dense(normal), 2)}), kTokens + 1);
}

ValueId varyingProduct(TestModel& model) {
  return model.add("MatMul",
                   {model.input(kFloat32, {1, -1, 4}), model.constant(randomTensor({4, 4}, 2))});
}

TEST(HoistedSlice, LeavesAnActivationWithItsConvolution) {
  TestModel model;
  const ValueId features = model.add("Conv", {model.input(kFloat32, {-1, 8, 5, 5}),
                                              model.constant(randomTensor({8, 8, 3, 3}, 2))});
  model.output(model.add("Gather", {model.add("Relu", {features}), model.scalar(kInt64, 0)}));
  EXPECT_THAT(model.executedOperators({randomTensor({1, 8, 5, 5}, 1)}),
              testing::Not(testing::Contains("Relu")));
}

TEST(HoistedSlice, IsSharedByTheReadersOfAConstant) {
  TestModel model;
  const ValueId factors = model.constant(randomTensor({3, 4}, 1));
  ValueId rows =
      model.add("MatMul", {model.input(kFloat32, {3, 4}), model.constant(randomTensor({4, 4}, 2))});
  for (int step = 0; step < 5; ++step) {
    rows = model.add("Mul", {rows, factors});
  }
  model.output(model.add("Gather", {rows, model.scalar(kInt64, 1)}));
  cpu::runPasses(model.graph(), cpu::PassStage::kPatterns,
                 {model.registry(), kernels::kernelsFor(Tier())}, [](Graph&) {});
  EXPECT_THAT(model.graph().nodes, testing::Contains(testing::Field(&Node::op, "Gather")).Times(2));
}

TEST(HoistedSlice, StillRefusesAnIndexPastTheEnd) {
  TestModel model;
  const ValueId tokens = varyingProduct(model);
  model.output(model.add("Gather", {tokens, model.scalar(kInt64, 5)}, {{"axis", int64_t{1}}}));
  EXPECT_THAT(refusal([&] { model.run({randomTensor({1, 5, 4}, 1)}); }), testing::HasSubstr("5"));
}

TEST(HoistedSlice, StillGivesNothingOfNoTokens) {
  TestModel model;
  const ValueId tokens = varyingProduct(model);
  model.output(model.add(
      "Slice", {tokens, model.integers({-1}), model.integers({kToTheEnd}), model.integers({1})}));
  EXPECT_EQ(model.run({floats({1, 0, 4}, {})})[0].dims(), (Dims{1, 0, 4}));
}

}  // namespace
}  // namespace linnet::test
