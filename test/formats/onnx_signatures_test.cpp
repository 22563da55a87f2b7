#include <gmock/gmock.h>

#include "backend/cpu/creator_registry.h"
#include "onnx_builder.h"

namespace linnet::test {
namespace {

using testing::HasSubstr;

std::string refusalOf(const std::string& bytes) {
  return refusal([&] { loadBytes(bytes); });
}

/// A model of one node, which may read "x" and "extra".
std::string modelOf(const std::string& node, int64_t opset = 21) {
  return modelProto(
      {.inputs = {valueInfo("x", kFloat32, {1, 1, 2, 2}), valueInfo("extra", kFloat32, {4})},
       .nodes = {node}},
      opset);
}

std::string refusalOf(int64_t opset, const std::string& op, const Attributes& attributes,
                      const Texts& inputs = {"x"}) {
  return refusalOf(modelOf(nodeProto(op, inputs, {"y"}, attributes), opset));
}

TEST(OnnxSignatures, NoFileNamesAnOperatorOfTheCpu) {
  for (const auto& [op, definition] : cpu::builtinCreators().operators().entries()) {
    if (builtinOperators().find(op) == nullptr) {
      EXPECT_THAT(refusalOf(21, op, {}), HasSubstr("not supported: " + quote(op)));
    }
  }
}

TEST(OnnxSignatures, EveryOperatorRefusesAnUnknownAttribute) {
  for (const auto& [op, definition] : builtinOperators().entries()) {
    EXPECT_THAT(refusalOf(21, op, {{"temperature", 2.0F}}, {"x"}), HasSubstr("'temperature'"))
        << op;
  }
}

TEST(OnnxSignatures, UpgradesThatReplaceANodeLoseNothing) {
  const Attributes odd{{"temperature", 2.0F}};
  for (const char* op : {"Dropout", "Softmax", "Hardmax", "Upsample", "Constant"}) {
    EXPECT_THAT(refusalOf(7, op, odd), HasSubstr("'temperature'")) << op;
    EXPECT_THAT(refusalOf(7, op, {}, {"x", "", "extra"}),
                testing::AnyOf(HasSubstr("'extra'"), HasSubstr("'x'")))
        << op;
  }
  EXPECT_THAT(refusalOf(10, "Resize", {{"antialias", int64_t{1}}}, {"x", "extra"}),
              HasSubstr("'antialias'"));
  EXPECT_THAT(refusalOf(9, "Upsample", {{"scales", Reals{1, 1, 2, 2}}}, {"x", "extra"}),
              HasSubstr("'scales'"));
  EXPECT_THAT(refusalOf(6, "Clip", {{"min", 0.0F}}, {"x", "extra"}),
              HasSubstr("input 1 is surplus"));
}

TEST(OnnxSignatures, RetiredAttributesAreValidOnlyUnderTheirOwnOpsets) {
  const Attributes hint{{"consumed_inputs", Integers{0}}};
  EXPECT_EQ(refusalOf(5, "Relu", hint), "");
  EXPECT_THAT(refusalOf(6, "Relu", hint), HasSubstr("'consumed_inputs'"));
  const Attributes inference{{"is_test", int64_t{1}}, {"ratio", 0.5F}};
  EXPECT_EQ(refusalOf(6, "Dropout", inference), "");
  EXPECT_THAT(refusalOf(7, "Dropout", inference), HasSubstr("'is_test'"));
  const Attributes axes{{"axes", Integers{0}}};
  EXPECT_EQ(refusalOf(17, "ReduceMean", axes), "");
  EXPECT_THAT(refusalOf(18, "ReduceMean", axes), HasSubstr("'axes'"));
}

TEST(OnnxSignatures, AWrongKindOrValueIsNamed) {
  EXPECT_THAT(refusalOf(21, "Elu", {{"alpha", int64_t{1}}}), HasSubstr("'alpha' is an integer"));
  EXPECT_THAT(refusalOf(21, "ReduceSum", {{"keepdims", int64_t{2}}}), HasSubstr("'keepdims' is 2"));
  EXPECT_THAT(refusalOf(21, "Relu", {{"dtype", int64_t{0}}}), HasSubstr("'dtype'"));
  EXPECT_THAT(refusalOf(modelOf(nodeProto("Relu", {"x"}, {"y"}) +
                                graphAttribute("then", graphProto({.outputs = {"x"}})))),
              HasSubstr("'then'"));
}

TEST(OnnxSignatures, AnAttributeOfLinnetsOwnIsRefused) {
  EXPECT_THAT(
      refusalOf(21, "Resize", {{"size_arithmetic", std::string("exact")}}, {"x", "", "extra"}),
      HasSubstr("'size_arithmetic'"));
  EXPECT_THAT(refusalOf(21, "If", {{"outer_inputs", int64_t{0}}}), HasSubstr("'outer_inputs'"));
}

TEST(OnnxSignatures, AWritersPrivateAttributeIsLeftAside) {
  EXPECT_EQ(refusalOf(21, "Relu", {{"__origin", int64_t{7}}}), "");
  EXPECT_EQ(refusalOf(21, "Constant", {{"__origin", int64_t{7}}, {"value_int", int64_t{1}}}, {}),
            "");
  EXPECT_THAT(refusalOf(21, "Relu", {{"_origin", int64_t{7}}}), HasSubstr("'_origin'"));
}

TEST(OnnxSignatures, OnlyAPoolMayHavePadsBesideAutoPad) {
  const Attributes both{{"kernel_shape", Integers{2, 2}},
                        {"auto_pad", std::string("SAME_UPPER")},
                        {"pads", Integers{0, 0, 1, 1}}};
  for (const char* op : {"AveragePool", "LpPool", "MaxPool"}) {
    EXPECT_EQ(refusalOf(11, op, both), "") << op;
  }
  EXPECT_THAT(refusalOf(11, "Conv", both, {"x", "x"}), HasSubstr("both auto_pad and pads"));
}

TEST(OnnxSignatures, ASurplusInputOrOutputIsNamed) {
  EXPECT_THAT(refusalOf(21, "Relu", {}, {"x", "extra"}), HasSubstr("input 1 ('extra')"));
  EXPECT_EQ(refusalOf(21, "Relu", {}, {"x", ""}), "");
  EXPECT_THAT(refusalOf(modelOf(nodeProto("Relu", {"x"}, {"y", "more"}))),
              HasSubstr("output 1 ('more')"));
}

TEST(OnnxSignatures, HoldInBranchesThatNeverRunAndInFunctions) {
  const std::string odd = nodeProto("Relu", {"x"}, {"y"}, {{"temperature", 2.0F}});
  const std::string choice = nodeProto("If", {"yes"}, {"z"}) +
                             graphAttribute("then_branch", graphProto({.outputs = {"x"}})) +
                             graphAttribute("else_branch", graphProto({.nodes = {odd}}));
  EXPECT_THAT(
      refusalOf(modelProto({.inputs = {valueInfo("x", kFloat32, {2})},
                            .initializers = {tensorProto("yes", Constant::scalar(kBool, 1))},
                            .nodes = {choice},
                            .outputs = {"z"}})),
      HasSubstr("'temperature'"));
  EXPECT_THAT(refusalOf(modelOf(nodeProto("local.F", {"x"}, {"y"})) + localFunction("F", {odd})),
              HasSubstr("'temperature'"));
  EXPECT_THAT(refusalOf(modelOf(nodeProto("local.F", {"x"}, {"y"}, {{"slope", 2.0F}})) +
                        localFunction("F", {nodeProto("Relu", {"x"}, {"y"})})),
              HasSubstr("'slope'"));
}

}  // namespace
}  // namespace linnet::test
