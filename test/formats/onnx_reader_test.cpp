#include "formats/model_limits.h"
#include "onnx_builder.h"

namespace linnet::test {
namespace {

std::string inputX() {
  return valueInfo("x", kFloat32, {-1});
}

Constant runOnFloats(const std::string& model, const std::vector<float>& x) {
  return runModel(loadBytes(model), {floats({std::ssize(x)}, x)}).front();
}

/// y = x + w if the flag is set, and otherwise -x, from within a second If.
std::string branchingModel() {
  const auto branch = [](const std::string& output, const GraphParts& onTrue,
                         const GraphParts& onFalse) {
    return nodeProto("If", {"flag"}, {output}) + graphAttribute("then_branch", graphProto(onTrue)) +
           graphAttribute("else_branch", graphProto(onFalse));
  };
  const GraphParts sum{.nodes = {nodeProto("Add", {"x", "w"}, {"a"})}, .outputs = {"a"}};
  const GraphParts negation{.nodes = {nodeProto("Neg", {"x"}, {"c"})}, .outputs = {"c"}};
  const GraphParts inner{.nodes = {branch("b", {.outputs = {"x"}}, negation)}, .outputs = {"b"}};
  return modelProto({.inputs = {inputX(), valueInfo("flag", kBool, {})},
                     .initializers = {tensorProto("w", floats({2}, {10, 20}))},
                     .nodes = {branch("y", sum, inner)}});
}

TEST(OnnxReader, DescribesInputsAndTakesThoseWithInitializersAsWeights) {
  const Interpreter model =
      loadBytes(modelProto({.inputs = {inputX(), valueInfo("w", kFloat32, {1})},
                            .initializers = {tensorProto("w", floats({1}, {5}))},
                            .nodes = {nodeProto("Add", {"x", "w"}, {"y"})}}));
  ASSERT_EQ(model.inputs().size(), 1U);
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_EQ(model.inputs()[0].shape.value_or(std::vector<Dimension>(1))[0].name, "n");
  EXPECT_EQ(model.summary().format, "onnx");
  EXPECT_EQ(model.summary().producer, "tests");
  EXPECT_TRUE(matches(runModel(model, {floats({2}, {1, 2})})[0], floats({2}, {6, 7})));
}

TEST(OnnxReader, SortsNodes) {
  const std::string model =
      modelProto({.inputs = {inputX()},
                  .nodes = {nodeProto("Relu", {"t"}, {"y"}), nodeProto("Neg", {"x"}, {"t"})}});
  EXPECT_TRUE(matches(runOnFloats(model, {1, -2}), floats({2}, {0, 2})));
}

TEST(OnnxReader, RefusesMalformedGraphs) {
  const auto withNodes = [](const Texts& nodes) {
    return modelProto({.inputs = {inputX()}, .nodes = nodes});
  };
  EXPECT_TRUE(isRefused(withNodes({nodeProto("Neg", {"t"}, {"y"}), nodeProto("Neg", {"y"}, {"t"})}),
                        ErrorCode::kInvalidModel, "cycle"));
  EXPECT_TRUE(isRefused(withNodes({nodeProto("Neg", {"x"}, {"y"}), nodeProto("Abs", {"x"}, {"y"})}),
                        ErrorCode::kInvalidModel, "'y' is written twice"));
  EXPECT_TRUE(isRefused(withNodes({nodeProto("Neg", {"z"}, {"y"})}), ErrorCode::kInvalidModel,
                        "'z' is read but never written"));
  EXPECT_TRUE(isRefused(modelProto({.inputs = {inputX(), inputX()}, .outputs = {"x"}}),
                        ErrorCode::kInvalidModel, "two inputs are named 'x'"));
}

TEST(OnnxReader, ListsAllUnknownOperatorsAtOnce) {
  const std::string body =
      graphProto({.nodes = {nodeProto("Inner", {"x"}, {"a"})}, .outputs = {"a"}});
  const std::string model =
      modelProto(
          {.inputs = {inputX()},
           .nodes = {nodeProto("acme.Warp", {"x"}, {"t"}), nodeProto("local.F", {"t"}, {"u"}),
                     nodeProto("If", {"u"}, {"y"}) + graphAttribute("then_branch", body)}}) +
      localFunction("F", {nodeProto("Called", {"x"}, {"y"})}) +
      localFunction("Unused", {nodeProto("Uncalled", {"x"}, {"y"})});
  EXPECT_TRUE(
      isRefused(model, ErrorCode::kUnsupported, "not supported: 'Called', 'Inner', 'acme.Warp'"));
}

TEST(OnnxReader, RefusesNewerOpsetsAndMissingTypesByName) {
  EXPECT_TRUE(isRefused(modelProto({.inputs = {inputX()}, .outputs = {"x"}}, kNewestOpset + 1),
                        ErrorCode::kUnsupported, concat("opset ", kNewestOpset + 1)));
  const auto kString = static_cast<DataType>(8);
  EXPECT_TRUE(isRefused(modelProto({.inputs = {valueInfo("y", kString, {1})}}),
                        ErrorCode::kUnsupported, "the type string"));
}

TEST(OnnxReader, ReadsEveryFormOfConstant) {
  const auto constantWith = [](const Attribute& attribute) {
    const Graph graph =
        readBytes(modelProto({.nodes = {nodeProto("Constant", {}, {"y"}, {attribute})}})).graph;
    return *graph.constant(graph.outputs[0]);
  };
  EXPECT_EQ(constantWith({"value", counting({2, 2})}), counting({2, 2}));
  EXPECT_EQ(constantWith({"value_int", int64_t{-3}}), int64s({}, {-3}));
  EXPECT_EQ(constantWith({"value_ints", Integers{1, 2}}), int64s({2}, {1, 2}));
  EXPECT_EQ(constantWith({"value_float", 0.5F}), floats({}, {0.5F}));
  EXPECT_EQ(constantWith({"value_floats", Reals{1, 2}}), floats({2}, {1, 2}));
}

TEST(OnnxReader, GivesSubgraphsTheValuesOfEnclosingGraphs) {
  const Interpreter model = loadBytes(branchingModel());
  const Constant x = floats({2}, {1, 2});
  EXPECT_TRUE(matches(runModel(model, {x, tensor(kBool, {}, {1})})[0], floats({2}, {11, 22})));
  EXPECT_TRUE(matches(runModel(model, {x, tensor(kBool, {}, {0})})[0], floats({2}, {-1, -2})));
}

TEST(OnnxReader, RefusesSubgraphsNestedTooDeeply) {
  std::string node = nodeProto("Neg", {"x"}, {"y"});
  for (int64_t level = 0; level <= kGraphDepthLimit.most; ++level) {
    node = nodeProto("If", {"x"}, {"y"}) +
           graphAttribute("then_branch", graphProto({.nodes = {node}}));
  }
  EXPECT_TRUE(isRefused(modelProto({.inputs = {inputX()}, .nodes = {node}}),
                        ErrorCode::kUnsupported, "levels of subgraphs"));
}

TEST(OnnxReader, SurvivesDamage) {
  expectToSurviveDamage(branchingModel(), {floats({2}, {1, 2}), tensor(kBool, {}, {0})});
}

TEST(OnnxFunctions, TakeAttributesFromTheCallOrTheirDefaults) {
  const std::string leak = localFunction(
      "Leak", {nodeProto("LeakyRelu", {"x"}, {"y"}) + referenceAttribute("alpha", "slope")},
      {{"slope", 0.5F}});
  const std::string outer = localFunction(
      "Outer", {nodeProto("local.Leak", {"x"}, {"y"}) + referenceAttribute("slope", "given")}, {},
      21, {"given"});
  const std::string model =
      modelProto({.inputs = {inputX()},
                  .nodes = {nodeProto("local.Outer", {"x"}, {"t"}, {{"given", 0.25F}}),
                            nodeProto("local.Outer", {"t"}, {"y"})}});
  EXPECT_TRUE(matches(runOnFloats(model + leak + outer, {-8, 3}), floats({2}, {-1, 3})));
}

TEST(OnnxFunctions, KeepTheirOwnOpset) {
  const std::string model =
      modelProto({.inputs = {inputX()}, .nodes = {nodeProto("local.F", {"x"}, {"y"})}}) +
      localFunction("F", {nodeProto("Clip", {"x"}, {"y"}, {{"max", 1.0F}})}, {}, 6);
  EXPECT_TRUE(matches(runOnFloats(model, {0, 5}), floats({2}, {0, 1})));
}

TEST(OnnxFunctions, MayNotRecurseOrMultiplyWithoutBound) {
  std::string model =
      modelProto({.inputs = {inputX()}, .nodes = {nodeProto("local.F0", {"x"}, {"y"})}});
  EXPECT_TRUE(isRefused(model + localFunction("F0", {nodeProto("local.F0", {"x"}, {"y"})}),
                        ErrorCode::kInvalidModel, "calls itself"));
  constexpr int kLevels = 40;
  for (int level = 0; level < kLevels; ++level) {
    const std::string next = level + 1 < kLevels ? concat("local.F", level + 1) : "Neg";
    model += localFunction(concat("F", level),
                           {nodeProto(next, {"x"}, {"t"}), nodeProto(next, {"t"}, {"y"})});
  }
  EXPECT_TRUE(isRefused(model, ErrorCode::kUnsupported, "nodes, which is the limit"));
}

}  // namespace
}  // namespace linnet::test
