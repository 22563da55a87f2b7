#include <gmock/gmock.h>

#include <array>
#include <limits>

#include "support/test_model.h"

namespace linnet::test {
namespace {

using testing::HasSubstr;

constexpr double kInfinite = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

Constant listOf(DataType type, const std::vector<double>& values) {
  return tensor(type, {std::ssize(values)}, values);
}

Constant plainDifference(const Constant& left, const Constant& right, const Dims& dims) {
  std::vector<float> values(elementCount(dims));
  const Dims leftStrides = broadcastStrides(left.dims(), dims);
  const Dims rightStrides = broadcastStrides(right.dims(), dims);
  Dims index(dims.size(), 0);
  for (float& value : values) {
    value = static_cast<float>(left.real(offsetOf(index, leftStrides)) -
                               right.real(offsetOf(index, rightStrides)));
    advance(index, dims);
  }
  return floats(dims, values);
}

TEST(Elementwise, BroadcastsEveryWay) {
  const std::vector<std::array<Dims, 3>> cases{
      {{{}, {}, {}}},
      {{{5000}, {}, {5000}}},
      {{{1}, {3, 2100}, {3, 2100}}},
      {{{900, 3}, {3}, {900, 3}}},
      {{{7, 1}, {1, 9}, {7, 9}}},
      {{{50, 3, 2}, {50, 1, 2}, {50, 3, 2}}},
      {{{2, 1, 4, 1, 5}, {3, 1, 6, 1}, {2, 3, 4, 6, 5}}},
      {{{2, 0, 3}, {1, 3}, {2, 0, 3}}},
  };
  for (const auto& [leftDims, rightDims, dims] : cases) {
    const Constant left = randomTensor(leftDims, 1);
    const Constant right = randomTensor(rightDims, 2);
    EXPECT_TRUE(matches(runOperator("Sub", {left, right}), plainDifference(left, right, dims), 0))
        << toString(dims);
  }
}

struct UnaryCase {
  const char* op;
  std::vector<double> expected;
  Attributes attributes{};
};

TEST(Elementwise, UnaryOperatorsAgreeInEveryFloatType) {
  const std::vector<UnaryCase> cases{
      {"Abs", {2, 0, 0.5}},
      {"Sign", {-1, 0, 1}},
      {"Round", {-2, 0, 0}},
      {"Reciprocal", {-0.5, kInfinite, 2}},
      {"Log", {kNotANumber, -kInfinite, -0.6931472}},
      {"Atan", {-1.1071487, 0, 0.4636476}},
      {"Sigmoid", {0.1192029, 0.5, 0.6224593}},
      {"Tanh", {-0.9640276, 0, 0.4621172}},
      {"Erf", {-0.9953223, 0, 0.5204999}},
      {"Relu", {0, 0, 0.5}},
      {"LeakyRelu", {-0.02, 0, 0.5}},
      {"Elu", {-1.7293294, 0, 0.5}, {{"alpha", 2.0f}}},
      {"Celu", {-1.2642411, 0, 0.5}, {{"alpha", 2.0f}}},
      {"Selu", {-1.5201665, 0, 0.5253505}},
      {"Gelu", {-0.0455003, 0, 0.3457312}},
      {"Gelu", {-0.0454023, 0, 0.3457140}, {{"approximate", std::string("tanh")}}},
      {"HardSigmoid", {0.1, 0.5, 0.6}},
      {"HardSwish", {-1.0 / 3, 0, 0.2916667}},
      {"Swish", {-0.2384058, 0, 0.3112297}},
      {"Mish", {-0.2525015, 0, 0.3752452}},
      {"Softsign", {-2.0 / 3, 0, 1.0 / 3}},
      {"Shrink", {-1, 0, 0}, {{"bias", 1.0f}}},
      {"ThresholdedRelu", {0, 0, 0.5}, {{"alpha", 0.25f}}},
  };
  for (const UnaryCase& each : cases) {
    for (const DataType type : {kFloat16, kFloat32, kFloat64}) {
      EXPECT_TRUE(matches(runOperator(each.op, {listOf(type, {-2, 0, 0.5})}, each.attributes),
                          listOf(type, each.expected), type == kFloat16 ? 1e-3 : 1e-6))
          << each.op << " on " << nameOf(type);
    }
  }
}

struct BinaryCase {
  const char* op;
  DataType type;
  std::vector<double> left;
  std::vector<double> right;
  std::vector<double> expected;
  Attributes attributes{};
};

TEST(Elementwise, BinaryOperatorsAreDefinedAtTheEdges) {
  constexpr double kLowest = -0x1p63;
  const std::vector<BinaryCase> cases{
      {"Add", kUInt8, {250, 1}, {10}, {4, 11}},
      {"Mul", kInt32, {65536, -3}, {65536, 5}, {0, -15}},
      {"Div", kInt64, {-7, 7, kLowest}, {2, 0, -1}, {-3, 0, kLowest}},
      {"Mod", kInt16, {-7, 7, 7}, {3, -3, 0}, {2, -2, 0}},
      {"Mod", kInt64, {-7, kLowest}, {3, -1}, {-1, 0}, {{"fmod", int64_t{1}}}},
      {"Mod", kFloat32, {-7.5, 1}, {2, 0}, {-1.5, kNotANumber}, {{"fmod", int64_t{1}}}},
      {"Pow", kInt64, {3, -1, 2, 0}, {4, -3, -1, 0}, {81, -1, 0, 1}},
      {"Pow", kFloat32, {-2, 3}, {3}, {-8, 27}},
      {"Pow", kFloat32, {-8, 16}, {0.25}, {kNotANumber, 2}},
      {"Max", kFloat64, {1, kNotANumber, 3}, {2, 2, kNotANumber}, {2, kNotANumber, kNotANumber}},
      {"Min", kUInt64, {0x1p63, 1}, {2}, {2, 1}},
      {"Mean", kFloat16, {60000, 1}, {60000, 2}, {60000, 1.5}},
      {"PRelu", kInt32, {-2, 3}, {4}, {-8, 3}},
      {"BitShift",
       kUInt8,
       {129, 1, 1},
       {1, 8, 200},
       {2, 0, 0},
       {{"direction", std::string("LEFT")}}},
      {"BitwiseXor", kInt16, {-1, 5}, {3}, {-4, 6}},
      {"Or", kBool, {0, 0, 1}, {0, 1, 1}, {0, 1, 1}},
  };
  for (const BinaryCase& each : cases) {
    EXPECT_TRUE(
        matches(runOperator(each.op, {listOf(each.type, each.left), listOf(each.type, each.right)},
                            each.attributes),
                listOf(each.type, each.expected), 0))
        << each.op << " on " << nameOf(each.type);
  }
}

TEST(Sign, KeepsTheZerosAndNansOfHalves) {
  for (const DataType type : {kFloat16, kBFloat16}) {
    EXPECT_EQ(
        runOperator("Sign",
                    {listOf(type, {-kInfinite, -3, -0.0, 0, 0x1p-24, 1, kInfinite, kNotANumber})}),
        listOf(type, {-1, -1, -0.0, 0, 1, 1, 1, kNotANumber}));
  }
}

TEST(Elementwise, UnaryOperatorsTakeIntegers) {
  const Constant input = listOf(kInt8, {-128, -3, 0, 7});
  EXPECT_EQ(runOperator("Abs", {input}), listOf(kInt8, {-128, 3, 0, 7}));
  EXPECT_EQ(runOperator("Neg", {input}), listOf(kInt8, {-128, 3, 0, -7}));
  EXPECT_EQ(runOperator("Relu", {input}), listOf(kInt8, {0, 0, 0, 7}));
  EXPECT_EQ(runOperator("Sign", {input}), listOf(kInt8, {-1, -1, 0, 1}));
  EXPECT_EQ(runOperator("Sign", {listOf(kUInt8, {0, 200})}), listOf(kUInt8, {0, 1}));
  EXPECT_EQ(runOperator("BitwiseNot", {input}), listOf(kInt8, {127, 2, -1, -8}));
  EXPECT_EQ(runOperator("Abs", {listOf(kUInt64, {0x1.8p63})}), listOf(kUInt64, {0x1.8p63}));
}

TEST(Elementwise, PredicatesKnowNanAndInfinity) {
  const Constant input = listOf(kFloat32, {-kInfinite, 1, 2, kNotANumber, kInfinite});
  const Constant one = Constant::scalar(kFloat32, 1);
  EXPECT_EQ(runOperator("Greater", {input, one}), listOf(kBool, {0, 0, 1, 0, 1}));
  EXPECT_EQ(runOperator("LessOrEqual", {input, one}), listOf(kBool, {1, 1, 0, 0, 0}));
  EXPECT_EQ(runOperator("IsInf", {input}), listOf(kBool, {1, 0, 0, 0, 1}));
  EXPECT_EQ(runOperator("IsInf", {input}, {{"detect_positive", int64_t{0}}}),
            listOf(kBool, {1, 0, 0, 0, 0}));
  EXPECT_EQ(runOperator("IsNaN", {input}), listOf(kBool, {0, 0, 0, 1, 0}));
  EXPECT_EQ(runOperator("IsInf", {input}, {{"detect_negative", int64_t{0}}}),
            listOf(kBool, {0, 0, 0, 0, 1}));
}

TEST(Elementwise, WhereAndClipTakeEveryWidth) {
  for (const DataType type : {kInt8, kFloat16, kFloat32, kInt64}) {
    const Constant input = listOf(type, {-5, 1, 9});
    const Constant two = Constant::scalar(type, 2);
    EXPECT_EQ(runOperator("Where", {tensor(kBool, {2, 1}, {1, 0}), input, two}),
              tensor(type, {2, 3}, {-5, 1, 9, 2, 2, 2}));
    EXPECT_EQ(runOperator("Clip", {input, std::nullopt, two}), listOf(type, {-5, 1, 2}));
    EXPECT_EQ(runOperator("Clip", {input, Constant::scalar(type, 4), two}),
              listOf(type, {2, 2, 2}));
  }
}

TEST(Elementwise, AFusedActivationFollowsTheSum) {
  TestModel model;
  const ValueId left = model.input(kFloat32, {2, 2});
  model.output(model.add("Relu", {model.add("Add", {left, model.input(kFloat32, {2})})}));
  const std::vector<Constant> inputs{floats({2, 2}, {1, -2, -3, 4}), floats({2}, {1, 1})};
  EXPECT_EQ(model.run(inputs)[0], floats({2, 2}, {2, 0, 0, 5}));
  EXPECT_EQ(model.executedOperators(inputs), Texts{"Add"});
}

TEST(Elementwise, RefusesWhatDoesNotFit) {
  const Constant pair = floats({2}, {1, 2});
  EXPECT_THAT(refusal([&] {
                runOperator("Add", {pair, floats({3}, {1, 2, 3})});
              }),
              HasSubstr("do not broadcast"));
  EXPECT_THAT(refusal([&] {
                runOperator("Add", {pair, int64s({1}, {1})});
              }),
              HasSubstr("expected float32"));
  EXPECT_THAT(refusal([&] {
                runOperator("Clip", {pair, pair});
              }),
              HasSubstr("expected one element"));
  EXPECT_THAT(refusal([&] {
                runOperator("PRelu", {floats({1}, {1}), pair});
              }),
              HasSubstr("does not broadcast"));
}

TEST(Pow, TakesTheSignFromAnIntegerExponentOfAnySize) {
  const Constant exponents = int64s({4}, {(1 << 24) + 1, 1 << 25, (int64_t{1} << 60) + 1, -3});
  for (const DataType type : {kFloat16, kFloat32, kFloat64}) {
    EXPECT_TRUE(matches(runOperator("Pow", {tensor(type, {4}, {-1, -1, -2, -0.0}), exponents}),
                        tensor(type, {4}, {-1, 1, -INFINITY, -INFINITY}), 0));
  }
  EXPECT_TRUE(matches(runOperator("Pow", {floats({1}, {-1}), tensor(kFloat64, {1}, {0x1p24 + 1})}),
                      floats({1}, {-1}), 0));
}

}  // namespace
}  // namespace linnet::test
