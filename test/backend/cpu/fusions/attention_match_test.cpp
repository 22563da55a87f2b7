#include <gmock/gmock.h>

#include <algorithm>
#include <limits>

#include "ops/composite.h"
#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::AnyOf;
using testing::Contains;
using testing::Each;

/// The pieces that exporters write, for 3 heads of size 8.
class AttentionPatternTest : public testing::Test {
 protected:
  ValueId feed(const Constant& example, const Dims& declared) {
    inputs_.push_back(example);
    return model_.input(example.type(), declared);
  }

  /// [batch, tokens, width], of which only the width is known at load.
  ValueId sequence(int64_t width) {
    return feed(randomTensor({2, 29, width}, inputs_.size()), {-1, -1, width});
  }

  ValueId reshape(ValueId id, const Integers& shape) {
    return model_.add("Reshape", {id, model_.integers(shape)});
  }
  ValueId times(ValueId id, double factor) {
    return model_.add("Mul", {id, model_.scalar(kFloat32, factor)});
  }
  ValueId product(ValueId left, ValueId right) { return model_.add("MatMul", {left, right}); }
  ValueId softmax(ValueId id) { return model_.add("Softmax", {id}, {{"axis", int64_t{-1}}}); }

  ValueId heads(ValueId id, const Integers& order = {0, 2, 1, 3}) {
    return model_.transpose(reshape(id, {0, 0, 3, 8}), order);
  }

  void finish(ValueId weights, ValueId values) {
    model_.output(reshape(model_.transpose(product(weights, values), {0, 2, 1, 3}), {0, 0, 24}));
  }

  /// Checks the results against those of the graph as it is written, and returns what ran.
  Texts verify() {
    const std::vector<Constant> expected = model_.run(inputs_, {.threads = 1, .optimize = false});
    const std::vector<Constant> actual = model_.run(inputs_);
    for (size_t index = 0; index < expected.size(); ++index) {
      EXPECT_TRUE(matches(actual[index], expected[index]));
    }
    EXPECT_EQ(model_.run(inputs_, {.threads = 3}), actual);
    return model_.executedOperators(inputs_);
  }

  void verifyFullyFused() {
    const Texts operators = verify();
    EXPECT_THAT(operators, Contains("FusedAttention"));
    EXPECT_THAT(operators, Each(AnyOf("FusedAttention", "Reshape", "Squeeze")));
  }

  TestModel model_;
  std::vector<Constant> inputs_;
};

TEST_F(AttentionPatternTest, TakesAMaskThatBroadcastsOneKeyOverManyValues) {
  const ValueId queries = feed(randomTensor({5, 8}, 1), {-1, 8});
  const ValueId key = feed(randomTensor({8, 1}, 2), {8, -1});
  const ValueId mask = feed(randomTensor({5, 3}, 3), {-1, -1});
  const ValueId values = feed(randomTensor({3, 8}, 4), {-1, 8});
  model_.output(product(softmax(model_.add("Add", {product(queries, key), mask})), values));
  EXPECT_THAT(verify(), Contains("FusedAttention"));
}

TEST_F(AttentionPatternTest, AScaleThatKeepsTheProductInRangeStaysBeforeIt) {
  const auto huge = [&](const Dims& dims) {
    return times(feed(randomTensor(dims, inputs_.size(), -9e19F, 9e19F), dims), 2e-19);
  };
  const ValueId queries = huge({5, 8});
  const ValueId keys = huge({8, 3});
  model_.output(product(softmax(product(queries, keys)), feed(randomTensor({3, 8}, 4), {3, 8})));
  verify();
}

TEST_F(AttentionPatternTest, ThreeProjectionsWithAnAdditiveMask) {
  const ValueId query = heads(sequence(24));
  const ValueId scores = times(product(query, heads(sequence(24), {0, 2, 3, 1})), 0.35);
  const ValueId mask = feed(randomTensor({2, 1, 1, 29}, 7), {-1, 1, 1, -1});
  finish(softmax(model_.add("Add", {mask, scores})), heads(sequence(24)));
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, MergedProjectionsAreReadInPlace) {
  const ValueId input = sequence(24);
  const auto project = [&](uint32_t seed, const Integers& order) {
    const ValueId columns = product(input, model_.constant(randomTensor({24, 64}, seed)));
    return model_.transpose(reshape(columns, {0, 0, 4, 16}), order);
  };
  const ValueId query = project(1, {0, 2, 1, 3});
  const ValueId weights = softmax(times(product(query, project(2, {0, 2, 3, 1})), 0.1));
  model_.output(product(weights, project(3, {0, 2, 1, 3})));
  EXPECT_THAT(verify(), testing::ElementsAre("SiblingMatMuls", "FusedAttention"));
}

TEST_F(AttentionPatternTest, WeightsThatAreCastToTheirOwnType) {
  const ValueId query = heads(sequence(24));
  const ValueId weights = softmax(product(query, heads(sequence(24), {0, 2, 3, 1})));
  finish(model_.add("Cast", {weights}, {{"to", static_cast<int64_t>(kFloat32)}}),
         heads(sequence(24)));
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, SplitProjectionWithAWhereMask) {
  const auto parts = model_.addWithOutputs(
      3, "Split", {sequence(72), model_.integers({24, 24, 24})}, {{"axis", int64_t{2}}});
  std::vector<double> causal;
  for (int index = 0; index < 29 * 29; ++index) {
    causal.push_back(index % 29 <= index / 29 ? 1 : 0);
  }
  const ValueId scores = model_.add(
      "Div", {product(heads(parts[0]), heads(parts[1], {0, 2, 3, 1})), model_.scalar(kFloat32, 3)});
  const ValueId mask = feed(tensor(kBool, {29, 29}, causal), {-1, -1});
  finish(softmax(model_.add("Where", {mask, scores, model_.scalar(kFloat32, -3.4e38)})),
         heads(parts[2]));
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, GatheredProjectionWithScaledOperandsAndANanGuard) {
  const ValueId stacked = model_.transpose(reshape(sequence(72), {0, 0, 3, 3, 8}), {2, 0, 3, 1, 4});
  const auto part = [&](double index) {
    return model_.add("Gather", {stacked, model_.scalar(kInt64, index)});
  };
  std::vector<float> hidden(29);
  hidden[5] = -std::numeric_limits<float>::infinity();
  const ValueId scores =
      product(times(part(0), 0.6), times(model_.transpose(part(1), {0, 1, 3, 2}), 0.5));
  const ValueId weights =
      softmax(model_.add("Add", {scores, feed(floats({29, 1}, hidden), {-1, 1})}));
  finish(model_.add("Where", {model_.add("IsNaN", {weights}), model_.scalar(kFloat32, 0), weights}),
         part(2));
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, SlicedProjectionWithTokensFirstAndThreeAxes) {
  const ValueId merged = feed(randomTensor({29, 1, 72}, 1), {-1, 1, 72});
  const auto part = [&](int64_t start, const Integers& order) {
    const ValueId slice = model_.add(
        "Slice",
        {merged, model_.integers({start}), model_.integers({start + 24}), model_.integers({-1})});
    return model_.transpose(reshape(slice, {0, 3, 8}), order);
  };
  const ValueId weights = softmax(product(part(0, {1, 0, 2}), part(24, {1, 2, 0})));
  model_.output(model_.transpose(product(weights, part(48, {1, 0, 2})), {1, 0, 2}));
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, GroupedQueriesOverACache) {
  const auto repeated = [&](uint32_t seed) {
    const ValueId few = feed(randomTensor({1, 2, 40, 8}, seed), {1, 2, -1, 8});
    const ValueId widened = model_.add("Unsqueeze", {few, model_.integers({2})});
    return reshape(model_.add("Expand", {widened, model_.integers({1, 1, 3, 1, 1})}),
                   {1, 6, -1, 8});
  };
  const ValueId query = feed(randomTensor({1, 6, 1, 8}, 1), {1, 6, -1, 8});
  const ValueId keys = repeated(2);
  const ValueId weights = softmax(product(query, model_.transpose(keys, {0, 1, 3, 2})));
  model_.output(product(weights, repeated(3)));
  verifyFullyFused();

  const ValueId sizes = model_.add("Shape", {keys});
  model_.output(model_.add("Gather", {sizes, model_.scalar(kInt64, 2)}));
  EXPECT_THAT(verify(), testing::Not(Contains("Expand")));
  model_.output(sizes);
  verify();
}

TEST_F(AttentionPatternTest, AMaskThatHidesEveryKeyGivesNan) {
  const ValueId input = heads(sequence(24));
  const ValueId scores = product(input, model_.transpose(input, {0, 1, 3, 2}));
  const ValueId mask = feed(tensor(kBool, {2, 1, 1, 1}, {0, 1}), {-1, 1, 1, 1});
  const ValueId hidden = model_.scalar(kFloat32, -std::numeric_limits<double>::infinity());
  finish(softmax(model_.add("Where", {mask, scores, hidden})), input);
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, OneHeadOfKeysForAll) {
  const ValueId query = heads(sequence(24));
  const ValueId shared = feed(randomTensor({2, 1, 40, 8}, 5), {-1, 1, -1, 8});
  finish(softmax(product(query, model_.transpose(shared, {0, 1, 3, 2}))), shared);
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, HeadsThatTurnOutToBroadcast) {
  const auto open = [&] { return feed(randomTensor({3, 5, 8}, 1), {-1, 5, 8}); };
  const ValueId query = open();
  const ValueId weights = softmax(product(query, model_.transpose(open(), {0, 2, 1})));
  model_.output(product(weights, open()));
  for (uint32_t singles = 0; singles < 8; ++singles) {
    for (uint32_t index = 0; index < 3; ++index) {
      inputs_[index] = randomTensor({(singles >> index & 1) != 0 ? 1 : 3, 5, 8}, index);
    }
    verifyFullyFused();
  }
}

TEST_F(AttentionPatternTest, ProductsThatAreEinsums) {
  const auto einsum = [&](const char* equation, ValueId left, ValueId right) {
    return model_.add("Einsum", {left, right}, {{"equation", std::string(equation)}});
  };
  const ValueId input = heads(sequence(24));
  const ValueId weights = softmax(times(einsum("b h i d, b h j d -> b h i j", input, input), 0.3));
  model_.output(einsum("...ij,...jd->...id", weights, input));
  verifyFullyFused();

  // This one sums over the queries.
  model_.output(
      einsum("bhji,bhjd->bhid", softmax(einsum("bhid,bhjd->bhij", input, times(input, 2))), input));
  EXPECT_THAT(verify(), Contains("Softmax"));
}

TEST_F(AttentionPatternTest, AnyChainOfElementwiseSteps) {
  const ValueId query = heads(sequence(24));
  ValueId scores = product(query, heads(sequence(24), {0, 2, 3, 1}));
  const auto operand = [&](const Dims& dims, float low = -1) {
    return feed(randomTensor(dims, inputs_.size(), low, 2), dims);
  };
  scores = times(model_.add("Tanh", {times(scores, 0.3)}), 4);
  scores = model_.add("Add", {operand({3, 29, 29}), scores});
  scores = model_.add("Mul", {times(scores, -0.7), operand({3, 1, 1})});
  scores = model_.add("Sub", {scores, operand({2, 1, 1, 29})});
  scores = model_.add("Div", {scores, operand({29, 1}, 1)});
  scores = model_.add("Max", {model_.scalar(kFloat32, -1), scores});
  const ValueId mask = feed(tensor(kBool, {2, 1, 1, 1}, {0, 1}), {-1, 1, 1, 1});
  scores = model_.add("Where", {mask, model_.scalar(kFloat32, 0.5), scores});
  finish(softmax(model_.add("Min", {scores, operand({29, 29})})), query);
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, AMaskBetweenReshapesThatReadTheShapeOfTheScores) {
  const ValueId merged = feed(randomTensor({6, 29, 8}, 1), {-1, -1, 8});
  const auto regroup = [&](ValueId id, const Integers& leading) {
    const ValueId matrix = model_.add("Shape", {id}, {{"start", int64_t{-2}}});
    return model_.add("Reshape", {id, model_.add("Concat", {model_.integers(leading), matrix},
                                                 {{"axis", int64_t{0}}})});
  };
  ValueId scores = product(merged, model_.transpose(merged, {0, 2, 1}));
  scores = model_.add("Add", {scores, feed(randomTensor({6, 1, 29}, 2), {-1, 1, -1})});
  const ValueId mask = feed(randomTensor({2, 1, 29, 29}, 3), {-1, 1, -1, -1});
  const ValueId weights = softmax(model_.add("Add", {regroup(scores, {-1, 3}), mask}));
  model_.output(product(regroup(weights, {-1}), merged));
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, AMaskForEachWindowOfAnImage) {
  const ValueId windows = feed(randomTensor({8, 3, 9, 8}, 1), {-1, 3, 9, 8});
  const ValueId scores = product(windows, model_.transpose(windows, {0, 1, 3, 2}));
  const ValueId mask = model_.constant(randomTensor({1, 4, 1, 9, 9}, 2));
  const ValueId masked = model_.add("Add", {reshape(scores, {-1, 4, 3, 9, 9}), mask});
  model_.output(product(softmax(reshape(masked, {-1, 3, 9, 9})), windows));
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, AReshapeThatMixesQueriesAndKeysStays) {
  const ValueId input = feed(randomTensor({2, 6, 8}, 1), {2, 6, 8});
  const ValueId scores = product(input, model_.transpose(input, {0, 2, 1}));
  model_.output(product(reshape(softmax(reshape(scores, {2, 4, 9})), {2, 6, 6}), input));
  EXPECT_THAT(verify(), Contains("Softmax"));
}

TEST_F(AttentionPatternTest, AnExpandedMaskAndOneThatAlsoClearsTheWeights) {
  const ValueId query = heads(sequence(24));
  const ValueId scores = product(query, model_.transpose(query, {0, 1, 3, 2}));
  const ValueId bias =
      model_.add("Expand", {feed(randomTensor({29}, 2), {-1}), model_.add("Shape", {scores})});
  const ValueId mask = feed(tensor(kBool, {2, 1, 1, 1}, {0, 1}), {-1, 1, 1, 1});
  const auto fill = [&](ValueId id, float amount) {
    return model_.add("Where", {mask, model_.scalar(kFloat32, amount), id});
  };
  const ValueId biased = model_.add("Add", {scores, bias});
  finish(fill(softmax(fill(biased, std::numeric_limits<float>::lowest())), 0), query);
  verifyFullyFused();
}

TEST_F(AttentionPatternTest, HalfPrecisionWithASoftmaxInFloat32) {
  const ValueId input = heads(model_.cast(sequence(24), kFloat16));
  const ValueId scores = product(input, model_.transpose(input, {0, 1, 3, 2}));
  finish(model_.cast(softmax(model_.cast(scores, kFloat32)), kFloat16), input);
  const Constant plain = model_.run(inputs_, {.optimize = false})[0];
  const Constant fused = model_.run(inputs_)[0];
  for (int64_t index = 0; index < plain.count(); ++index) {
    ASSERT_NEAR(fused.real(index), plain.real(index), 2e-3);
  }
  EXPECT_THAT(model_.executedOperators(inputs_), Contains("FusedAttention"));
}

TEST_F(AttentionPatternTest, OnnxAttentionReadsAndWritesInPlaceToo) {
  const ValueId query = times(heads(sequence(24)), 0.5);
  const ValueId attended =
      model_.add("Attention", {query, heads(sequence(24)), heads(sequence(24))});
  model_.output(model_.transpose(attended, {0, 2, 1, 3}));
  verifyFullyFused();
}

class AttentionSinksTest : public AttentionPatternTest {
 protected:
  /// As GPT-OSS has it, if the scores are not scaled after the sinks, and the last column goes.
  void attend(const Dims& sinks, double laterScale, int64_t first, int64_t end) {
    const ValueId query = heads(sequence(24));
    const ValueId scores = times(product(query, heads(sequence(24), {0, 2, 3, 1})), 0.35);
    const ValueId rows = model_.add("Shape", {query}, {{"end", int64_t{3}}});
    const ValueId column =
        model_.add("Expand", {model_.constant(randomTensor(sinks, 9, -2, 4)),
                              addAlongAxis(model_, "Concat", {rows, model_.integers({1})}, 0)});
    ValueId joined = addAlongAxis(model_, "Concat", {scores, column}, -1);
    joined = laterScale != 1 ? times(joined, laterScale) : joined;
    const ValueId peak = model_.add("ReduceMax", {joined, model_.integers({-1})});
    const ValueId weights = softmax(model_.add("Sub", {joined, peak}));
    finish(sliceAlong(model_, weights, 3, model_.integers({first}), model_.integers({end})),
           heads(sequence(24)));
  }
};

TEST_F(AttentionSinksTest, AreFused) {
  attend({1, 3, 1, 1}, 1, 0, -1);
  verifyFullyFused();
}

TEST_F(AttentionSinksTest, ThatAreScaledStay) {
  attend({1, 3, 1, 1}, 2, 0, -1);
  EXPECT_THAT(verify(), Contains("Softmax"));
}

TEST_F(AttentionSinksTest, ThatDifferByQueryStay) {
  attend({1, 3, 29, 1}, 1, 0, -1);
  EXPECT_THAT(verify(), Contains("Softmax"));
}

TEST_F(AttentionSinksTest, ThatWeighAValueStay) {
  attend({1, 3, 1, 1}, 1, 1, 30);
  EXPECT_THAT(verify(), Contains("Softmax"));
}

TEST_F(AttentionPatternTest, APeakIsTakenOutOnlyOfRows) {
  for (const int64_t axis : {3, 2}) {
    const ValueId query = heads(sequence(24));
    const ValueId scores = product(query, heads(sequence(24), {0, 2, 3, 1}));
    const ValueId peak = model_.add("ReduceMax", {scores, model_.integers({axis})});
    finish(softmax(model_.add("Sub", {scores, peak})), heads(sequence(24)));
  }
  EXPECT_EQ(std::ranges::count(verify(), "FusedAttention"), 1);
}

TEST_F(AttentionPatternTest, KeysThatAreStoredTransposed) {
  const ValueId query = heads(sequence(24));
  const ValueId keys = feed(randomTensor({1, 3, 8, 29}, 5), {1, 3, 8, -1});
  finish(softmax(product(query, keys)), query);
  EXPECT_THAT(verify(), Contains("FusedAttention"));
}

TEST_F(AttentionPatternTest, WeightsThatAreAlsoAnOutputStay) {
  const ValueId input = sequence(24);
  const ValueId weights = softmax(product(heads(input), heads(input, {0, 2, 3, 1})));
  finish(weights, heads(input));
  model_.output(weights);
  EXPECT_THAT(verify(), Contains("Softmax"));
}

TEST_F(AttentionPatternTest, ASoftmaxOverQueriesStays) {
  const ValueId input = sequence(24);
  const ValueId scores = product(heads(input), heads(input, {0, 2, 3, 1}));
  finish(model_.add("Softmax", {scores}, {{"axis", int64_t{2}}}), heads(input));
  EXPECT_THAT(verify(), Contains("Softmax"));
}

}  // namespace
}  // namespace linnet::test
