/// Scales are powers of two and sums are short, so the float graph is exact and must be equalled.

#include <gmock/gmock.h>

#include "quantized_model.h"

namespace linnet::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

constexpr float kStep = 0x1p-5F;

ValueId biasOf(QuantizedModel& model, int64_t channels) {
  const ValueId values = model.cast(model.constant(randomBytes(kInt8, {channels}, 77)), kInt32);
  return model.add("DequantizeLinear", {values, model.scalar(kFloat32, 0x1p-8)});
}

ValueId convolve(QuantizedModel& model, ValueId input, const Dims& weights,
                 const Attributes& attributes = {}, DataType type = kInt8) {
  return model.add("Conv", {input, model.weights(weights, 0, type), biasOf(model, weights[0])},
                   attributes);
}

class QdqTest : public testing::TestWithParam<DataType> {};

TEST_P(QdqTest, ConvolutionsOfEveryKind) {
  struct Case {
    Dims input;
    Dims weights;
    Attributes attributes;
  };
  const Attribute padded{"pads", Integers{1, 1, 1, 1}};
  const Attribute strided{"strides", Integers{2, 2}};
  const std::vector<Case> cases{
      {{2, 8, 9, 11}, {70, 8, 1, 1}, {}},
      {{1, 5, 4, 3}, {130, 5, 1, 1}, {strided}},
      {{1, 8, 2, 2}, {8, 8, 1, 1}, {{"pads", Integers{0, 0, 2, 2}}, {"strides", Integers{3, 3}}}},
      {{1, 6, 21, 17}, {20, 6, 3, 3}, {padded}},
      {{2, 7, 5, 6},
       {90, 7, 3, 2},
       {{"pads", Integers{3, 0, 1, 4}}, {"dilations", Integers{2, 3}}}},
      {{1, 6, 7, 7}, {10, 3, 3, 3}, {padded, strided, {"group", int64_t{2}}}},
      {{2, 70, 6, 9}, {70, 1, 3, 3}, {padded, {"group", int64_t{70}}}},
      {{1, 9, 11, 8}, {9, 1, 5, 5}, {padded, strided, {"group", int64_t{9}}}},
      {{3, 5, 19}, {7, 5, 4}, {{"auto_pad", std::string("SAME_UPPER")}}},
      {{1, 5, 19}, {5, 1, 4}, {{"group", int64_t{5}}}},
      {{2, 6, 4, 7, 5}, {18, 6, 3, 3, 3}, {{"pads", Integers{1, 1, 1, 1, 1, 1}}}},
      {{1, 8, 5, 4, 6}, {6, 4, 2, 1, 3}, {{"strides", Integers{2, 1, 2}}, {"group", int64_t{2}}}},
      {{1, 5, 3, 4, 4}, {5, 1, 3, 3, 3}, {{"group", int64_t{5}}}},
  };
  for (const Case& each : cases) {
    for (const DataType weights : {kInt8, kUInt8}) {
      SCOPED_TRACE(concat(each.input, " by ", weights, each.weights));
      QuantizedModel model(GetParam());
      const ValueId input = model.roundTrip(model.feed(each.input), kStep, 110);
      const ValueId sums = convolve(model, input, each.weights, each.attributes, weights);
      EXPECT_THAT(model.compare(model.roundTrip(sums, kStep, 121)),
                  ElementsAre("QuantizeBytes", "QuantizedConv", "DequantizeBytes"));
    }
  }
}

TEST_P(QdqTest, AnInvertedResidualBlockIsOneChain) {
  struct Case {
    Dims input;
    int64_t wide;
    int64_t stride;
  };
  // With three threads, the first two are divided by rows and the others by channels.
  for (const Case& each : {Case{{1, 8, 40, 9}, 48, 1}, Case{{2, 5, 33, 12}, 70, 2},
                           Case{{1, 12, 2, 5}, 200, 1}, Case{{2, 7, 3, 3}, 133, 2}}) {
    for (const DataType weights : {kInt8, kUInt8}) {
      SCOPED_TRACE(concat(each.input, " by ", weights));
      QuantizedModel model(GetParam());
      const int64_t narrow = each.input[1];
      const ValueId input = model.roundTrip(model.feed(each.input), kStep, 110);
      ValueId value = convolve(model, input, {each.wide, narrow, 1, 1}, {}, weights);
      value = convolve(model, model.roundTrip(model.add("Relu", {value}), kStep, 7),
                       {each.wide, 1, 3, 3},
                       {{"pads", Integers{1, 1, 1, 1}},
                        {"strides", Integers{each.stride, each.stride}},
                        {"group", each.wide}},
                       weights);
      value = convolve(model, model.roundTrip(value, kStep, 99), {narrow, each.wide, 1, 1}, {},
                       weights);
      if (each.stride == 1) {
        value = model.roundTrip(model.add("Add", {model.roundTrip(value, kStep, 130), input}),
                                2 * kStep, 90);
      }
      EXPECT_THAT(model.compare(value),
                  AllOf(Contains("ConvChain").Times(1), Not(Contains("QuantizedConv")),
                        Not(Contains("QuantizedAdd"))));
    }
  }
}

TEST_P(QdqTest, ANetworkStaysInBytes) {
  QuantizedModel model(GetParam());
  const Attribute padded{"pads", Integers{1, 1, 1, 1}};
  const Attribute strided{"strides", Integers{2, 2}};
  ValueId value = model.roundTrip(model.feed({2, 3, 16, 16}), kStep, 110);
  value = model.roundTrip(
      model.add("Relu", {convolve(model, value, {12, 3, 3, 3}, {padded, strided})}), kStep, 9);
  const ValueId shortcut = model.roundTrip(
      model.add("MaxPool", {value}, {{"kernel_shape", Integers{3, 3}}, padded, strided}), kStep, 9);
  value = convolve(model, shortcut, {12, 1, 3, 3}, {padded, {"group", int64_t{12}}});
  value = model.add("Clip", {value, model.scalar(kFloat32, -0.3), model.scalar(kFloat32, 0.9)});
  value = model.roundTrip(convolve(model, model.roundTrip(value, kStep / 4, 99), {12, 12, 1, 1}),
                          kStep, 130);
  value = model.roundTrip(model.add("Relu", {model.add("Add", {shortcut, value})}), 2 * kStep, 20);
  value = model.roundTrip(model.add("GlobalAveragePool", {value}), kStep, 3);
  value = model.roundTrip(model.add("Flatten", {value}), kStep, 3);
  value = model.add("Gemm", {value, model.weights({10, 12}, 0), biasOf(model, 10)},
                    {{"transB", int64_t{1}}});
  EXPECT_THAT(model.compare(model.roundTrip(value, kStep / 2, 128)),
              ElementsAre("QuantizePlanes", "ConvChain", "ConvChain", "QuantizedAveragePool",
                          "QuantizedMatMul", "DequantizeBytes"));
}

TEST_P(QdqTest, AProductWithoutAQuantizerGivesFloats) {
  QuantizedModel model(GetParam());
  const ValueId input = model.roundTrip(model.feed({2, 5, 33}), kStep, 110);
  const ValueId weights = model.transpose(model.weights({21, 33}, 0, kUInt8), {1, 0});
  const ValueId sums = model.add("Add", {biasOf(model, 21), model.add("MatMul", {input, weights})});
  const ValueId result = model.add("Tanh", {model.add("Add", {sums, model.feed({2, 5, 21})})});
  EXPECT_THAT(model.compare(result, 1e-6), ElementsAre("QuantizeBytes", "QuantizedMatMul"));
}

TEST_P(QdqTest, MultipliesTwoActivations) {
  QuantizedModel model(GetParam());
  const ValueId left = model.roundTrip(model.feed({2, 3, 7, 10}), kStep, 110);
  const ValueId right =
      model.transpose(model.roundTrip(model.feed({2, 3, 9, 10}), kStep, 101), {0, 1, 3, 2});
  EXPECT_THAT(model.compare(model.roundTrip(model.add("MatMul", {left, right}), 0.5F, 120)),
              ElementsAre("QuantizeBytes", "QuantizeBytes", "QuantizedMatMul", "DequantizeBytes"));
}

TEST_P(QdqTest, BinaryOperatorsBroadcast) {
  for (const char* op : {"Add", "Sub", "Mul"}) {
    for (const Dims& dims : {Dims{2, 3, 4, 70}, Dims{2, 3, 1, 1}, Dims{3, 1, 70}, Dims{1}}) {
      QuantizedModel model(GetParam());
      const ValueId left = model.roundTrip(model.feed(dims), kStep, 110);
      const ValueId right = model.roundTrip(model.feed({2, 1, 4, 70}), 2 * kStep, 70);
      EXPECT_THAT(model.compare(model.roundTrip(model.add(op, {left, right}), 2 * kStep, 121)),
                  Contains(op == std::string("Mul") ? "QuantizedMul" : "QuantizedAdd"));
    }
  }
}

TEST_P(QdqTest, AFunctionOfOneTensorIsATable) {
  QuantizedModel model(GetParam());
  const ValueId input = model.roundTrip(model.feed({3, 200}), kStep, 110);
  const ValueId gate = model.add("Abs", {model.add("Add", {input, model.scalar(kFloat32, 0.5)})});
  EXPECT_THAT(model.compare(model.roundTrip(model.add("Mul", {input, gate}), 4 * kStep, 70)),
              ElementsAre("QuantizeBytes", "ByteLookup", "DequantizeBytes"));
}

TEST_P(QdqTest, ConcatRescalesOnlyThePiecesThatDiffer) {
  QuantizedModel model(GetParam());
  const ValueId first = model.roundTrip(model.feed({2, 3, 5}), kStep, 110);
  const ValueId second = model.roundTrip(model.feed({2, 4, 5}), 2 * kStep, 90);
  const ValueId joined = model.add("Concat", {first, second}, {{"axis", int64_t{1}}});
  EXPECT_THAT(
      model.compare(model.roundTrip(joined, 2 * kStep, 90)),
      ElementsAre("QuantizeBytes", "QuantizeBytes", "ByteLookup", "Concat", "DequantizeBytes"));
}

TEST_P(QdqTest, AveragesWindowsWithAndWithoutPadding) {
  for (const int64_t countsPadding : {0, 1}) {
    QuantizedModel model(GetParam());
    const ValueId pooled =
        model.add("AveragePool", {model.roundTrip(model.feed({2, 19, 5, 7}), kStep, 110)},
                  {{"kernel_shape", Integers{2, 2}},
                   {"pads", Integers{1, 0, 1, 0}},
                   {"strides", Integers{1, 2}},
                   {"ceil_mode", int64_t{1}},
                   {"count_include_pad", countsPadding}});
    EXPECT_THAT(model.compare(model.roundTrip(pooled, kStep, 100)),
                Contains("QuantizedAveragePool"));
  }
}

TEST_P(QdqTest, OtherOperatorsShareOneCast) {
  QuantizedModel model(GetParam());
  const ValueId input = model.roundTrip(model.feed({3, 8}), kStep, 110);
  const ValueId result =
      model.add("Add", {model.add("Softmax", {input}), model.add("LogSoftmax", {input})});
  EXPECT_THAT(model.compare(result, 1e-6), Contains("DequantizeBytes").Times(1));
}

TEST_P(QdqTest, ABiasTooLargeForTheSumsIsAddedInFloats) {
  QuantizedModel model(GetParam());
  const ValueId sums = model.add(
      "Conv", {model.roundTrip(model.feed({1, 5, 2, 2}), kStep, 110),
               model.weights({2, 5, 1, 1}, 0), model.constant(floats({2}, {1e6F, -1e6F}))});
  EXPECT_THAT(model.compare(model.quantize(sums, 16384, 128)), Contains("QuantizeBytes").Times(2));
}

TEST_P(QdqTest, QLinearConvAndMatMulTakeTheSamePath) {
  for (const bool convolves : {true, false}) {
    QuantizedModel model(GetParam());
    std::vector<ValueId> inputs{
        model.feed(randomBytes(GetParam(), {2, 5, 4, 6}, 1)),
        model.scalar(kFloat32, kStep),
        model.zeroPointOf(110),
        model.constant(randomBytes(kInt8, convolves ? Dims{3, 5, 2, 2} : Dims{6, 3}, 2)),
        model.constant(floats({3}, {0x1p-8F, 0x1p-9F, 0x1p-7F})),
        model.constant(tensor(kInt8, {3}, {0, 3, -2})),
        model.scalar(kFloat32, 2 * kStep),
        model.zeroPointOf(130)};
    if (convolves) {
      inputs.push_back(model.constant(tensor(kInt32, {3}, {900, -4000, 12})));
    }
    EXPECT_THAT(model.compare(model.add(convolves ? "QLinearConv" : "QLinearMatMul", inputs)),
                Contains(convolves ? "QuantizedConv" : "QuantizedMatMul"));
  }
}

TEST_P(QdqTest, EmbeddingsAreDequantizedAfterTheGather) {
  QuantizedModel model(GetParam());
  const ValueId table =
      model.add("DequantizeLinear", {model.constant(randomBytes(GetParam(), {50, 9}, 3)),
                                     model.scalar(kFloat32, 0.03), model.zeroPointOf(120)});
  EXPECT_THAT(model.compare(model.add("Gather", {table, model.feed(int64s({3}, {49, 0, 7}))})),
              testing::AllOf(Contains("DequantizeBytes"), Not(Contains("DequantizeLinear"))));
}

INSTANTIATE_TEST_SUITE_P(Activations, QdqTest, testing::Values(kUInt8, kInt8),
                         [](const auto& type) { return toString(type.param); });

TEST_P(QdqTest, AProductTakesOnlyTheFirstOfTwoResiduals) {
  QuantizedModel model(GetParam());
  const ValueId image = model.roundTrip(model.feed({1, 5, 3, 4}), kStep, 110);
  ValueId sum = model.add("Conv", {image, model.weights({5, 5, 1, 1}, 0)});
  for (int residual = 0; residual < 2; ++residual) {
    sum = model.add("Add", {model.roundTrip(sum, 2 * kStep, 128), image});
  }
  EXPECT_THAT(model.compare(model.quantize(sum, 4 * kStep, 128)),
              Contains("QuantizedAdd").Times(1));
}

TEST_P(QdqTest, ByteArithmeticBroadcastsOverManyBlocks) {
  for (const Dims& other : {Dims{2, 3, 70, 131}, Dims{3, 1, 1}, Dims{2, 1, 1, 131}, Dims{70, 1}}) {
    QuantizedModel model(GetParam());
    const ValueId left = model.roundTrip(model.feed({2, 3, 70, 131}), kStep, 110);
    const ValueId right = model.roundTrip(model.feed(other), kStep, 140);
    EXPECT_THAT(model.compare(model.quantize(model.add("Sub", {right, left}), 2 * kStep, 128)),
                Contains("QuantizedAdd"));
  }
}

}  // namespace
}  // namespace linnet::test
