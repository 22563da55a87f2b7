/// ONNX Runtime's operators, against values worked out from their definitions. They are run both
/// through their lowerings and, with constant parameters, through the passes.

#include <gmock/gmock.h>

#include <cmath>

#include "quantized_model.h"

namespace linnet::test {
namespace {

Constant scaleOf(float value) {
  return floats({}, {value});
}

Constant byteOf(double value) {
  return tensor(kUInt8, {}, {value});
}

Constant bytesOf(const Dims& dims, const std::vector<double>& values) {
  return tensor(kUInt8, dims, values);
}

TEST(MicrosoftOperators, QLinearAddAndMul) {
  const std::vector<std::optional<Constant>> inputs{bytesOf({2, 2}, {10, 14, 2, 255}),
                                                    scaleOf(0.5F),
                                                    byteOf(10),
                                                    bytesOf({2}, {1, 3}),
                                                    scaleOf(2),
                                                    std::nullopt,
                                                    scaleOf(1),
                                                    byteOf(100)};
  EXPECT_TRUE(matches(runOperator("com.microsoft.QLinearAdd", inputs),
                      bytesOf({2, 2}, {102, 108, 98, 228})));
  EXPECT_TRUE(matches(runOperator("com.microsoft.QLinearMul", inputs),
                      bytesOf({2, 2}, {100, 112, 92, 255})));
}

TEST(MicrosoftOperators, PoolsInEitherLayout) {
  const std::vector<std::optional<Constant>> inputs{
      bytesOf({1, 2, 1, 2}, {10, 20, 30, 50}), scaleOf(1), byteOf(10), scaleOf(0.5F), byteOf(1)};
  EXPECT_TRUE(matches(runOperator("com.microsoft.QLinearGlobalAveragePool", inputs),
                      bytesOf({1, 2, 1, 1}, {11, 61})));
  EXPECT_TRUE(
      matches(runOperator("com.microsoft.QLinearAveragePool", inputs,
                          {{"channels_last", int64_t{1}}, {"kernel_shape", Integers{2, 1}}}),
              bytesOf({1, 1, 1, 2}, {21, 51})));
}

TEST(MicrosoftOperators, Activations) {
  const std::vector<std::optional<Constant>> inputs{bytesOf({1, 2, 2}, {0, 8, 8, 9}), scaleOf(1),
                                                    byteOf(8), scaleOf(0.01F), byteOf(100)};
  EXPECT_TRUE(matches(runOperator("com.microsoft.QLinearSigmoid", inputs),
                      bytesOf({1, 2, 2}, {100, 150, 150, 173})));
  EXPECT_TRUE(matches(runOperator("com.microsoft.QLinearLeakyRelu", inputs, {{"alpha", 0.1F}}),
                      bytesOf({1, 2, 2}, {20, 100, 100, 200})));
  EXPECT_TRUE(matches(runOperator("com.microsoft.QLinearSoftmax", inputs,
                                  {{"axis", int64_t{1}}, {"opset", int64_t{13}}}),
                      bytesOf({1, 2, 2}, {100, 127, 200, 173})));
  EXPECT_TRUE(matches(runOperator("com.microsoft.QLinearSoftmax", inputs,
                                  {{"axis", int64_t{1}}, {"opset", int64_t{11}}}),
                      bytesOf({1, 2, 2}, {100, 121, 121, 158})));
}

TEST(MicrosoftOperators, QLinearConcat) {
  QuantizedModel model;
  const auto given = [&](const Constant& value) { return model.constant(value); };
  model.output(
      model.add("com.microsoft.QLinearConcat",
                {given(scaleOf(2)), given(byteOf(5)), model.input(kUInt8, {2}), given(scaleOf(1)),
                 given(byteOf(0)), given(bytesOf({1}, {7})), given(scaleOf(2)), given(byteOf(5))},
                {{"axis", int64_t{0}}}));
  EXPECT_TRUE(matches(model.run({bytesOf({2}, {4, 200})})[0], bytesOf({3}, {7, 105, 7})));
}

TEST(MicrosoftOperators, QGemm) {
  std::vector<std::optional<Constant>> inputs{bytesOf({1, 2}, {12, 16}),
                                              scaleOf(0.5F),
                                              byteOf(10),
                                              tensor(kInt8, {2, 2}, {1, 2, -3, 4}),
                                              floats({2}, {1, 2}),
                                              tensor(kInt8, {2}, {0, 1}),
                                              tensor(kInt32, {2}, {6, -2})};
  const Attributes attributes{{"alpha", 0.5F}, {"transB", int64_t{1}}};
  EXPECT_TRUE(
      matches(runOperator("com.microsoft.QGemm", inputs, attributes), floats({1, 2}, {5, 4})));
  inputs.insert(inputs.end(), {scaleOf(0.25F), byteOf(3)});
  EXPECT_TRUE(
      matches(runOperator("com.microsoft.QGemm", inputs, attributes), bytesOf({1, 2}, {23, 19})));
}

TEST(MicrosoftOperators, QGemmBroadcastsItsBiasOverTheScalesOfTheColumns) {
  const auto multiply = [](const Constant& bias) {
    return runOperator("com.microsoft.QGemm", {bytesOf({2, 1}, {1, 2}), scaleOf(1), byteOf(0),
                                               tensor(kInt8, {1, 2}, {1, 1}), floats({2}, {1, 4}),
                                               tensor(kInt8, {2}, {0, 0}), bias});
  };
  EXPECT_TRUE(
      matches(multiply(tensor(kInt32, {2, 1}, {10, 20})), floats({2, 2}, {11, 44, 22, 88})));
  EXPECT_TRUE(
      matches(multiply(tensor(kInt32, {1, 2}, {10, 20})), floats({2, 2}, {11, 84, 12, 88})));
  EXPECT_TRUE(matches(multiply(tensor(kInt32, {}, {10})), floats({2, 2}, {11, 44, 12, 48})));
  EXPECT_TRUE(
      matches(multiply(tensor(kInt32, {2, 2}, {1, 2, 3, 4})), floats({2, 2}, {2, 12, 5, 24})));
}

TEST(MicrosoftOperators, MatMulNBitsReadsLowBitsFirst) {
  const auto multiply = [](int64_t bits, const std::optional<Constant>& zeroPoint) {
    std::vector<double> weights(2 * bits);
    weights[0] = 0x9C;
    weights[1] = 0x05;
    return runOperator(
        "com.microsoft.MatMulNBits",
        {floats({1, 3}, {1, 10, 100}), bytesOf({1, 1, 2 * bits}, weights), floats({1}, {2}),
         zeroPoint},
        {{"K", int64_t{3}}, {"N", int64_t{1}}, {"bits", bits}, {"block_size", int64_t{16}}});
  };
  EXPECT_TRUE(matches(multiply(4, std::nullopt), floats({1, 1}, {2 * (4 + 10 - 300)})));
  EXPECT_TRUE(matches(multiply(4, bytesOf({1}, {0xF2})), floats({1, 1}, {2 * (10 + 70 + 300)})));
  EXPECT_TRUE(matches(multiply(4, floats({1}, {0.5F})), floats({1, 1}, {23 + 170 + 900})));
  EXPECT_TRUE(matches(multiply(2, std::nullopt), floats({1, 1}, {2 * (-2 + 10 - 100)})));
}

TEST(MicrosoftOperators, MatMulNBitsKeepsAnOutlierAndItsNeighbours) {
  for (const int64_t blockSize : {16, 32}) {
    // Every weight is 1, but for the first of the second column, which is 0.
    std::vector<double> weights(32, 0x99);
    weights[16] = 0x98;
    const int64_t blocks = 32 / blockSize;
    for (const float marker : {1e10F, -3.4e38F, INFINITY}) {
      std::vector<float> row(32, 1);
      row[0] = marker;
      const Constant result =
          runOperator("com.microsoft.MatMulNBits",
                      {floats({1, 32}, row), bytesOf({2, blocks, blockSize / 2}, weights),
                       floats({2, blocks}, std::vector<float>(2 * blocks, 1))},
                      {{"K", int64_t{32}}, {"N", int64_t{2}}, {"block_size", blockSize}});
      EXPECT_TRUE(matches(result, floats({1, 2}, {marker, marker * 0 + 31})));
    }
  }
}

TEST(MicrosoftOperators, MatMulNBitsRefusesTooFewWeights) {
  TestModel model;
  const std::vector<ValueId> inputs{model.input(kFloat32, {1, 17}),
                                    model.constant(bytesOf({1, 1, 8}, std::vector<double>(8))),
                                    model.constant(floats({2}, {1, 1}))};
  const Attributes attributes{{"K", int64_t{17}}, {"N", int64_t{1}}, {"block_size", int64_t{16}}};
  EXPECT_THAT(refusal([&] { model.add("com.microsoft.MatMulNBits", inputs, attributes); }),
              testing::HasSubstr("the bytes of B"));
}

}  // namespace
}  // namespace linnet::test
