#include <gmock/gmock.h>

#include "onnx_builder.h"

namespace linnet::test {
namespace {

/// Runs one node of an old opset. The first input is fed, and the rest are initializers.
std::vector<Constant> runOldOutputs(int outputCount, int64_t opset, const std::string& op,
                                    const std::vector<Constant>& inputs,
                                    const Attributes& attributes = {}) {
  GraphParts parts{
      .inputs = {valueInfo("input0", inputs[0].type(), Dims(inputs[0].dims().size(), -1))},
      .outputs = {}};
  Texts names{"input0"};
  for (size_t index = 1; index < inputs.size(); ++index) {
    parts.initializers.push_back(
        tensorProto(names.emplace_back(concat("input", index)), inputs[index]));
  }
  for (int index = 0; index < outputCount; ++index) {
    parts.outputs.push_back(concat("output", index));
  }
  parts.nodes = {nodeProto(op, names, parts.outputs, attributes)};
  return runModel(loadBytes(modelProto(parts, opset)), {inputs[0]});
}

Constant runOld(int64_t opset, const std::string& op, const std::vector<Constant>& inputs,
                const Attributes& attributes = {}) {
  return runOldOutputs(1, opset, op, inputs, attributes).front();
}

TEST(OnnxUpgrades, BroadcastAlongAnAxis) {
  const Attributes alongRows{{"broadcast", int64_t{1}}, {"axis", int64_t{0}}};
  const Constant x = floats({2, 2}, {1, 2, 3, 4});
  const Constant column = floats({2}, {2, 3});
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Pow", "Equal", "Greater", "Less"}) {
    EXPECT_TRUE(matches(runOld(6, op, {x, column}, alongRows),
                        runOperator(op, {x, column.reshaped({2, 1})})))
        << op;
  }
  const Constant flags = tensor(kBool, {2, 2}, {0, 1, 0, 1});
  const Constant mask = tensor(kBool, {2}, {1, 0});
  for (const char* op : {"And", "Or", "Xor"}) {
    EXPECT_TRUE(matches(runOld(6, op, {flags, mask}, alongRows),
                        runOperator(op, {flags, mask.reshaped({2, 1})})))
        << op;
  }
  EXPECT_TRUE(matches(runOld(6, "Gemm", {x, x, column}, {{"broadcast", int64_t{1}}}),
                      floats({2, 2}, {9, 13, 17, 25})));
}

TEST(OnnxUpgrades, PReluHadASlopePerChannel) {
  EXPECT_TRUE(
      matches(runOld(6, "PRelu", {floats({1, 2, 2}, {-1, -1, -1, -1}), floats({2}, {2, 3})}),
              floats({1, 2, 2}, {-2, -2, -3, -3})));
}

TEST(OnnxUpgrades, SoftmaxTookAllLaterAxesAsOne) {
  const Constant x = randomTensor({2, 3, 4}, 1);
  for (const char* op : {"Softmax", "LogSoftmax", "Hardmax"}) {
    EXPECT_TRUE(
        matches(runOld(11, op, {x}), runOperator(op, {x.reshaped({2, 12})}).reshaped(x.dims())))
        << op;
    EXPECT_TRUE(matches(runOld(11, op, {x}, {{"axis", int64_t{2}}}), runOperator(op, {x}))) << op;
  }
}

TEST(OnnxUpgrades, ReductionsHadAxesAsAttributes) {
  const Constant x = randomTensor({2, 3}, 1, 1, 2);
  for (const char* op : {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
                         "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"}) {
    EXPECT_TRUE(matches(runOld(11, op, {x}, {{"axes", Integers{1}}}),
                        runOperator(op, {x, int64s({1}, {1})})))
        << op;
  }
}

TEST(OnnxUpgrades, ShapesAndBoundsWereAttributes) {
  const Constant x = counting({1, 4});
  EXPECT_EQ(runOld(4, "Reshape", {x}, {{"shape", Integers{2, 2}}}), counting({2, 2}));
  EXPECT_EQ(runOld(11, "Squeeze", {x}, {{"axes", Integers{0}}}), counting({4}));
  EXPECT_EQ(runOld(11, "Unsqueeze", {x}, {{"axes", Integers{2}}}), counting({1, 4, 1}));
  EXPECT_EQ(runOld(3, "Concat", {x, floats({1, 1}, {4})}), counting({1, 5}));
  EXPECT_EQ(runOld(9, "Slice", {x},
                   {{"starts", Integers{1}}, {"ends", Integers{-1}}, {"axes", Integers{1}}}),
            floats({1, 2}, {1, 2}));
  EXPECT_EQ(runOld(6, "Clip", {x}, {{"min", 1.0F}, {"max", 2.0F}}), floats({1, 4}, {1, 1, 2, 2}));
  EXPECT_EQ(runOld(2, "Pad", {x}, {{"pads", Integers{0, 0, 0, 1}}, {"value", 4.0F}}),
            counting({1, 5}));
  EXPECT_EQ(runOldOutputs(2, 9, "TopK", {x}, {{"k", int64_t{2}}})[1], int64s({1, 2}, {3, 2}));
}

TEST(OnnxUpgrades, SplitCountedItsOutputs) {
  EXPECT_EQ(runOldOutputs(2, 11, "Split", {counting({4})}, {{"split", Integers{3, 1}}})[1],
            floats({1}, {3}));
  EXPECT_EQ(runOldOutputs(2, 13, "Split", {counting({4})})[1], floats({2}, {2, 3}));
}

TEST(OnnxUpgrades, DropoutKeptEverything) {
  const Constant x = counting({2});
  EXPECT_EQ(runOldOutputs(2, 7, "Dropout", {x}, {{"ratio", 0.9F}}),
            (std::vector{x, floats({2}, {1, 1})}));
  EXPECT_EQ(runOldOutputs(2, 10, "Dropout", {x}), (std::vector{x, tensor(kBool, {2}, {1, 1})}));
}

TEST(OnnxUpgrades, OneHotIgnoredNegativeIndices) {
  EXPECT_EQ(runOld(9, "OneHot", {int64s({2}, {-1, 1}), int64s({}, {2}), counting({2})}),
            floats({2, 2}, {0, 0, 0, 1}));
}

TEST(OnnxUpgrades, SeluHadShorterConstants) {
  EXPECT_TRUE(
      matches(runOld(5, "Selu", {floats({1}, {-100})}), floats({1}, {-1.6732F * 1.0507F}), 1e-6));
}

TEST(OnnxUpgrades, ScatterWasRenamed) {
  EXPECT_EQ(runOld(9, "Scatter", {counting({3}), int64s({1}, {2}), floats({1}, {9})}),
            floats({3}, {0, 1, 9}));
}

TEST(OnnxUpgrades, BatchNormalizationCouldHaveStatisticsPerElement) {
  const auto each = [](float first, float second) { return floats({1, 2}, {first, second}); };
  EXPECT_TRUE(
      matches(runOld(7, "BatchNormalization",
                     {floats({1, 1, 2}, {5, 7}), each(1, 2), each(0, 10), each(1, 1), each(4, 9)},
                     {{"spatial", int64_t{0}}, {"epsilon", 0.0F}}),
              floats({1, 1, 2}, {2, 14})));
}

TEST(OnnxUpgrades, GroupNormalizationScaledByGroup) {
  const Constant x = randomTensor({1, 4, 3}, 1);
  const Attributes groups{{"num_groups", int64_t{2}}};
  EXPECT_TRUE(matches(
      runOld(18, "GroupNormalization", {x, floats({2}, {2, 3}), floats({2}, {4, 5})}, groups),
      runOperator("GroupNormalization", {x, floats({4}, {2, 2, 3, 3}), floats({4}, {4, 4, 5, 5})},
                  groups)));
}

TEST(OnnxUpgrades, RecurrentCellsHadOutputSequence) {
  for (const auto& [op, gates] : {std::pair{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}}) {
    const Constant x = randomTensor({2, 1, 1}, 1);
    const Constant weights = randomTensor({1, gates, 1}, 2);
    EXPECT_TRUE(matches(runOld(6, op, {x, weights, weights},
                               {{"hidden_size", int64_t{1}}, {"output_sequence", int64_t{1}}}),
                        runOperator(op, {x, weights, weights}, {{"hidden_size", int64_t{1}}})))
        << op;
  }
}

TEST(OnnxUpgrades, DftRanAlongAxisOne) {
  const Constant x = randomTensor({1, 4, 3, 1}, 1);
  EXPECT_TRUE(
      matches(runOld(17, "DFT", {x}), runOperator("DFT", {x, std::nullopt, int64s({}, {1})})));
}

TEST(OnnxUpgrades, UpsampleAndResizeWereAsymmetric) {
  const Constant x = counting({1, 1, 1, 2});
  EXPECT_EQ(runOld(7, "Upsample", {x}, {{"scales", Reals{1, 1, 1, 3}}}),
            floats({1, 1, 1, 6}, {0, 0, 0, 1, 1, 1}));
  EXPECT_EQ(runOld(6, "Upsample", {x}, {{"height_scale", 2.0F}, {"width_scale", 1.0F}}),
            floats({1, 1, 2, 2}, {0, 1, 0, 1}));
  EXPECT_TRUE(matches(
      runOld(9, "Upsample", {x, floats({4}, {1, 1, 1, 2})}, {{"mode", std::string("bilinear")}}),
      floats({1, 1, 1, 4}, {0, 0.5F, 1, 1})));
  // Rows grow, rounding down. Columns shrink, rounding up.
  EXPECT_EQ(runOld(10, "Resize", {counting({2, 4}), floats({2}, {1.5F, 0.6F})}),
            floats({3, 2}, {0, 2, 0, 2, 4, 6}));
}

TEST(OnnxUpgrades, ResizeHadEmptyInputsAndTensorFlowCoordinates) {
  const Constant none = floats({0}, {});
  EXPECT_EQ(runOld(11, "Resize", {counting({4}), none, none, int64s({1}, {2})},
                   {{"coordinate_transformation_mode", std::string("tf_half_pixel_for_nn")},
                    {"nearest_mode", std::string("floor")}}),
            floats({2}, {1, 3}));
}

TEST(OnnxUpgrades, SamplersHadOtherNamesAndDefaults) {
  const Constant x = randomTensor({1, 1, 4, 4}, 1);
  const Constant grid = randomTensor({1, 2, 2, 2}, 2);
  EXPECT_TRUE(matches(runOld(16, "GridSample", {x, grid}, {{"mode", std::string("bicubic")}}),
                      runOperator("GridSample", {x, grid}, {{"mode", std::string("cubic")}})));
  const Constant box = floats({1, 4}, {0, 0, 2, 3});
  const Constant image = int64s({1}, {0});
  EXPECT_TRUE(
      matches(runOld(10, "RoiAlign", {x, box, image}),
              runOperator("RoiAlign", {x, box, image},
                          {{"coordinate_transformation_mode", std::string("output_half_pixel")}})));
}

TEST(OnnxUpgrades, ScanHadABatchAxis) {
  const std::string body =
      graphProto({.inputs = {valueInfo("sum", kFloat32, {}), valueInfo("item", kFloat32, {})},
                  .nodes = {nodeProto("Add", {"sum", "item"}, {"next"})},
                  .outputs = {"next", "next"}});
  const std::string scan =
      nodeProto("Scan", {"", "start", "x"}, {"total", "y"},
                {{"num_scan_inputs", int64_t{1}}, {"directions", Integers{1}}});
  const std::string model =
      modelProto({.inputs = {valueInfo("x", kFloat32, {2, 3})},
                  .initializers = {tensorProto("start", floats({2}, {0, 100}))},
                  .nodes = {scan + graphAttribute("body", body)}},
                 8);
  EXPECT_EQ(runModel(loadBytes(model), {counting({2, 3})})[0],
            floats({2, 3}, {2, 3, 3, 105, 109, 112}));
}

TEST(OnnxUpgrades, FormsThatCannotBeUpgradedAreRefused) {
  const auto refusalOf = [](int outputs, int64_t opset, const std::string& op) {
    return refusal([&] { runOldOutputs(outputs, opset, op, {counting({1})}); });
  };
  for (const char* op : {"Cast", "MeanVarianceNormalization", "Pad", "Tile"}) {
    EXPECT_THAT(refusalOf(1, 1, op), testing::HasSubstr("in opset 1 is not supported"));
  }
  EXPECT_THAT(refusalOf(5, 9, "BatchNormalization"), testing::HasSubstr("training"));
}

TEST(OnnxUpgrades, HammingWindowKeepsItsOldCoefficients) {
  EXPECT_TRUE(matches(runOld(28, "HammingWindow", {int64s({}, {2})}), floats({2}, {2.0F / 23, 1})));
  EXPECT_TRUE(matches(runOld(29, "HammingWindow", {int64s({}, {2})}), floats({2}, {0.08F, 1})));
}

}  // namespace
}  // namespace linnet::test
