/// Whole graphs in fp16 and bf16.

#include <gmock/gmock.h>

#include <cfloat>

#include "support/test_model.h"

namespace linnet::test {
namespace {

class LowPrecision : public testing::TestWithParam<Precision> {
 protected:
  static std::vector<Constant> runLow(const TestModel& model, const std::vector<Constant>& inputs,
                                      int threads = 1) {
    return model.run(inputs, {.threads = threads, .precision = GetParam()});
  }

  static void expectNearFloat32(const TestModel& model, const Constant& input) {
    const Constant low = runLow(model, {input})[0];
    const Constant full = model.run({input})[0];
    EXPECT_TRUE(matches(low, full, GetParam() == Precision::kFp16 ? 0.01 : 0.03));
    EXPECT_FALSE(low == full);
    EXPECT_TRUE(runLow(model, {input}, 3)[0] == low);
  }

  static ValueId convolve(TestModel& model, ValueId input, const Dims& weights, int64_t group = 1) {
    const float bound = 1 / std::sqrt(static_cast<float>(elementCount(weights, 1, weights.size())));
    return model.add("Conv",
                     {input, model.constant(randomTensor(weights, 2, -bound, bound)),
                      model.constant(randomTensor({weights[0]}, 3))},
                     {{"auto_pad", std::string("SAME_UPPER")}, {"group", group}});
  }
};

TEST_P(LowPrecision, ProductsStayNearFloat32) {
  for (const Dims& sizes : {Dims{1, 64, 130}, {37, 10, 5}, {9, 5000, 70}, {200, 46, 33}}) {
    SCOPED_TRACE(concat(sizes));
    TestModel model;
    const float bound = 1 / std::sqrt(static_cast<float>(sizes[1]));
    const ValueId weights = model.constant(randomTensor({sizes[1], sizes[2]}, 1, -bound, bound));
    model.output(model.add("MatMul", {model.input(kFloat32, {sizes[0], sizes[1]}), weights}));
    expectNearFloat32(model, randomTensor({sizes[0], sizes[1]}, 2));
  }
}

TEST_P(LowPrecision, ConvolutionsOfEveryKindStayNearFloat32) {
  for (const int64_t side : {5, 26}) {
    TestModel model;
    ValueId value = convolve(model, model.input(kFloat32, {2, 3, side, side}), {17, 3, 3, 3});
    value = convolve(model, model.add("Relu", {value}), {32, 17, 3, 2});
    value = convolve(model, value, {40, 32, 3, 3});
    value = convolve(model, value, {24, 20, 1, 1}, 2);
    value = convolve(model, convolve(model, value, {96, 24, 1, 1}), {96, 1, 3, 3}, 96);
    model.output(convolve(model, value, {21, 96, 1, 1}));
    expectNearFloat32(model, randomTensor({2, 3, side, side}, 1));
  }
}

TEST_P(LowPrecision, WeightsTakeHalfTheMemory) {
  TestModel model;
  const ValueId weights = model.constant(randomTensor({512, 256}, 1));
  model.output(model.add("MatMul", {model.input(kFloat32, {1, 512}), weights}));
  Session session = check(model.load().createSession({.threads = 1, .precision = GetParam()}));
  run(session, {randomTensor({1, 512}, 2)});
  EXPECT_EQ(session.weightPrecision(), GetParam());
  EXPECT_THAT(session.precision(), testing::AnyOf(GetParam(), Precision::kFp32));
  EXPECT_EQ(session.runtime().memoryUse().weights, 2 * 512 * 256 + 4 * 256);
}

TEST_P(LowPrecision, ShapeArithmeticIsExact) {
  TestModel model;
  const ValueId length = model.cast(model.add("Shape", {model.input(kFloat32, {-1})}), kFloat32);
  const ValueId tripled = model.add("Mul", {length, model.scalar(kFloat32, 3)});
  model.output(model.add("ConstantOfShape", {model.cast(tripled, kInt64)}));
  for (const int64_t size : {2049, 70000}) {
    EXPECT_EQ(runLow(model, {randomTensor({size}, 1)})[0].dims(), Dims{3 * size});
  }
}

TEST_P(LowPrecision, LongSumsAndMasksDoNotOverflow) {
  std::vector<float> values(512, 200);
  values.resize(1024, -200);
  std::vector<float> mask(1024, -FLT_MAX);
  mask[7] = 0;
  TestModel model;
  const ValueId input = model.input(kFloat32, {1, 1024});
  const ValueId halves = model.constant(floats({1024, 1}, std::vector<float>(1024, 0.5)));
  model.output(model.add("ReduceSum", {input}));
  model.output(model.add("MatMul", {input, halves}));
  const ValueId masked = model.add("Add", {input, model.constant(floats({1024}, mask))});
  model.output(model.add("MatMul", {model.add("Softmax", {masked}), halves}));
  const std::vector<Constant> outputs = runLow(model, {floats({1, 1024}, values)});
  EXPECT_EQ(outputs[0].real(0), 0);
  EXPECT_EQ(outputs[1].real(0), 0);
  EXPECT_EQ(outputs[2].real(0), 0.5);
}

INSTANTIATE_TEST_SUITE_P(Types, LowPrecision, testing::Values(Precision::kFp16, Precision::kBf16));

}  // namespace
}  // namespace linnet::test
