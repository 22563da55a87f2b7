#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "support/test_model.h"

namespace linnet::test {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

Constant plainMean(const Constant& input, const Integers& axes) {
  Dims kept = input.dims();
  for (const int64_t axis : axes) {
    kept[axis] = 1;
  }
  std::vector<double> means(elementCount(kept));
  const double share = static_cast<double>(means.size()) / static_cast<double>(input.count());
  const Dims strides = broadcastStrides(kept, input.dims());
  Dims index(kept.size(), 0);
  for (int64_t flat = 0, count = input.count(); flat < count; ++flat) {
    means[offsetOf(index, strides)] += input.real(flat) * share;
    advance(index, input.dims());
  }
  return tensor(input.type(), kept, means);
}

TEST(Reduce, MeansOverEverySetOfAxes) {
  const Constant single = randomTensor({3, 5, 1, 4, 7}, 1);
  for (const Constant& input :
       {single, runOperator("Cast", {single}, {{"to", static_cast<int64_t>(kFloat64)}})}) {
    for (int mask = 1; mask < 32; ++mask) {
      Integers axes;
      for (int axis = 0; axis < 5; ++axis) {
        if ((mask >> axis & 1) != 0) {
          axes.push_back(axis);
        }
      }
      EXPECT_TRUE(matches(runOperator("ReduceMean", {input, Constant::ofIntegers(axes)}),
                          plainMean(input, axes), 1e-6))
          << "axes " << mask;
    }
  }
}

TEST(Reduce, LongAxesStayAccurateAndIgnoreTheThreadCount) {
  for (const Dims& dims : {Dims{2, 70001, 1}, Dims{2, 9001, 3}, Dims{2, 131, 300}}) {
    TestModel model;
    model.output(model.add("ReduceMean", {model.input(kFloat32, dims), model.integers({1})}));
    const Constant input = randomTensor(dims, 2, 100, 101);
    const Constant alone = model.run({input})[0];
    EXPECT_TRUE(matches(alone, plainMean(input, {1}), 1e-6)) << toString(dims);
    EXPECT_EQ(model.run({input}, {.threads = 3})[0], alone);
  }
}

TEST(Reduce, EachOperatorComputesItsFormula) {
  const std::vector<std::pair<const char*, std::vector<double>>> cases{
      {"ReduceSum", {-1, 2000}},      {"ReduceProd", {-12, 1e6}},
      {"ReduceMin", {-4, 1000}},      {"ReduceMax", {3, 1000}},
      {"ReduceL1", {7, 2000}},        {"ReduceL2", {5, 1414.21356}},
      {"ReduceSumSquare", {25, 2e6}}, {"ReduceLogSumExp", {3.00091147, 1000.693147}},
  };
  for (const auto& [op, expected] : cases) {
    for (const DataType type : {kFloat32, kFloat64, kInt32}) {
      const Constant result =
          runOperator(op, {tensor(type, {2, 2}, {3, -4, 1000, 1000}), int64s({1}, {-1})},
                      {{"keepdims", int64_t{0}}});
      EXPECT_TRUE(matches(result, tensor(type, {2}, expected), 1e-6))
          << op << " on " << nameOf(type);
    }
  }
}

TEST(Reduce, TheMeanOfIntegersIsTruncatedExactly) {
  for (const int64_t length : {3, 7, 49, 107}) {
    std::vector<int64_t> rows;
    std::vector<int64_t> means;
    for (int bits = 0; bits < 63; ++bits) {
      const int64_t multiple = (int64_t{1} << bits) / length * length;
      for (const int64_t sum : {multiple, multiple - 1, -multiple, 1 - multiple}) {
        rows.push_back(sum);
        rows.insert(rows.end(), length - 1, 0);
        means.push_back(sum / length);
      }
    }
    const int64_t count = std::ssize(means);
    EXPECT_EQ(runOperator("ReduceMean", {int64s({count, length}, rows), int64s({1}, {1})}),
              int64s({count, 1}, means));
  }
}

TEST(Reduce, TheMeanOfInt32DoesNotOverflow) {
  for (const Dims& dims : {Dims{5, 3}, Dims{3, 100}, Dims{2, 20'000}}) {
    for (const int64_t axis : {0, 1}) {
      const auto filled = [](const Dims& shape) {
        return tensor(kInt32, shape, std::vector<double>(elementCount(shape), INT32_MIN + 1));
      };
      Dims kept = dims;
      kept[axis] = 1;
      EXPECT_EQ(runOperator("ReduceMean", {filled(dims), int64s({1}, {axis})}), filled(kept));
    }
  }
}

TEST(Reduce, AnEmptySetGivesTheIdentity) {
  const auto reduceNothing = [](const char* op, DataType type) {
    return runOperator(op, {tensor(type, {2, 0}, {}), int64s({1}, {1})}).real(1);
  };
  EXPECT_EQ(reduceNothing("ReduceSum", kFloat32), 0);
  EXPECT_EQ(reduceNothing("ReduceProd", kInt64), 1);
  EXPECT_EQ(reduceNothing("ReduceMin", kInt8), 127);
  EXPECT_EQ(reduceNothing("ReduceMax", kBool), 0);
  EXPECT_EQ(reduceNothing("ReduceMax", kFloat16), -kUnbounded);
  EXPECT_EQ(reduceNothing("ReduceLogSumExp", kFloat32), -kUnbounded);
}

TEST(Reduce, NoAxesMeansAllOrNone) {
  const Constant input = floats({2}, {-1, 2});
  EXPECT_EQ(runOperator("ReduceL1", {input}), floats({1}, {3}));
  EXPECT_EQ(runOperator("ReduceL1", {input}, {{"noop_with_empty_axes", int64_t{1}}}),
            floats({2}, {1, 2}));
  EXPECT_THAT(refusal([&] {
                runOperator("ReduceSum", {input, int64s({1}, {1})});
              }),
              testing::HasSubstr("axis"));
}

TEST(AlongAxis, ExtremesBreakTiesAsAsked) {
  const Constant input = floats({2, 3}, {5, 1, 5, 0, 1, std::numeric_limits<float>::quiet_NaN()});
  EXPECT_EQ(runOperator("ArgMax", {input}, {{"axis", int64_t{1}}}), int64s({2, 1}, {0, 2}));
  EXPECT_EQ(
      runOperator("ArgMin", {input}, {{"keepdims", int64_t{0}}, {"select_last_index", int64_t{1}}}),
      int64s({3}, {1, 1, 1}));
  EXPECT_EQ(runOperator("Hardmax", {input}), floats({2, 3}, {1, 0, 0, 0, 0, 1}));
  EXPECT_THAT(refusal([] {
                runOperator("ArgMax", {floats({0, 2}, {})});
              }),
              testing::HasSubstr("is empty"));
}

TEST(AlongAxis, RunningTotalsGoEitherWay) {
  for (const DataType type : {kFloat32, kInt32}) {
    const Constant input = tensor(type, {3, 2}, {1, -2, 3, 4, 5, 6});
    const Constant axis = Constant::scalar(kInt32, -2);
    EXPECT_EQ(runOperator("CumSum", {input, axis}), tensor(type, {3, 2}, {1, -2, 4, 2, 9, 8}));
    EXPECT_EQ(
        runOperator("CumProd", {input, axis}, {{"exclusive", int64_t{1}}, {"reverse", int64_t{1}}}),
        tensor(type, {3, 2}, {15, 24, 5, 6, 1, 1}));
  }
}

TEST(AlongAxis, SoftmaxOnEachAxisMatchesItsFormula) {
  const Dims dims{3, 10, 300};
  for (int64_t axis = 0; axis < 3; ++axis) {
    TestModel model;
    const ValueId input = model.input(kFloat32, dims);
    const ValueId powers = model.add("Exp", {model.cast(input, kFloat64)});
    const ValueId expected =
        model.add("Div", {powers, model.add("ReduceSum", {powers, model.integers({axis})})});
    model.output(model.cast(expected, kFloat32));
    model.output(model.add("Softmax", {input}, {{"axis", axis}}));
    model.output(model.add("Log", {expected}));
    model.output(model.add("LogSoftmax", {model.cast(input, kFloat64)}, {{"axis", axis}}));
    const std::vector<Constant> results = model.run({randomTensor(dims, 3, -5, 5)});
    EXPECT_TRUE(matches(results[1], results[0], 1e-6));
    EXPECT_TRUE(matches(results[3], results[2], 1e-6));
  }
}

TEST(Losses, WeighAndIgnoreLabels) {
  const Constant scores = floats({3, 2}, {-1, -2, -3, -4, -5, -6});
  const Constant labels = int64s({3}, {1, 9, 0});
  const Constant weights = floats({2}, {1, 3});
  Attributes attributes{{"ignore_index", int64_t{9}}};
  EXPECT_EQ(runOperator("NegativeLogLikelihoodLoss", {scores, labels, weights}, attributes),
            floats({}, {2.75f}));
  attributes.set("reduction", std::string("none"));
  EXPECT_TRUE(matches(runOperator("SoftmaxCrossEntropyLoss", {scores, labels}, attributes),
                      floats({3}, {1.3132617f, 0, 0.3132617f})));
  EXPECT_NE(refusal([&] { runOperator("NegativeLogLikelihoodLoss", {scores, labels}); }), "");
}

}  // namespace
}  // namespace linnet::test
