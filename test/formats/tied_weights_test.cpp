/// A weight that several nodes read is stored once: in a session, in `.lnn`, and once quantised.
#include <gmock/gmock.h>
#include <linnet/quantize.h>

#include <filesystem>
#include <limits>
#include <numeric>

#include "onnx_builder.h"
#include "support/temporary_folder.h"

namespace linnet::test {
namespace {

class TiedWeightsTest : public testing::Test {
 protected:
  static constexpr int64_t kWords = 512;
  static constexpr int64_t kWidth = 64;
  static constexpr double kTableBytes = kWords * kWidth * sizeof(float);

  /// Looks up `rows` in the table, and then runs `nodes`, which write y.
  Interpreter modelOf(Texts nodes, Texts moreInitializers = {}) const {
    nodes.insert(nodes.begin(), nodeProto("Gather", {"table", "x"}, {"rows"}));
    moreInitializers.push_back(tensorProto("table", table));
    return loadBytes(
        modelProto({.inputs = {valueInfo("x", kInt64, {-1}), valueInfo("c", kBool, {})},
                    .initializers = moreInitializers,
                    .nodes = nodes}));
  }

  static Texts outputLayer(const std::string& source, const std::string& result) {
    return {nodeProto("Transpose", {source}, {result + "_weights"}),
            nodeProto("MatMul", {"rows", result + "_weights"}, {result})};
  }

  static std::string choice(const Texts& whenTrue, const Texts& whenFalse) {
    return nodeProto("If", {"c"}, {"y"}) +
           graphAttribute("then_branch", graphProto({.nodes = whenTrue, .outputs = {"a"}})) +
           graphAttribute("else_branch", graphProto({.nodes = whenFalse, .outputs = {"b"}}));
  }

  /// Saves the model, and checks what the file computes. Returns its size in tables.
  double storedTables(const Interpreter& model, double tolerance = 1e-5) const {
    const std::string path = folder.path() + "/model.lnn";
    check(model.save(path));
    const Constant expected = runOperator("Gemm", {runOperator("Gather", {table, words}), table},
                                          {{"transB", int64_t{1}}});
    for (const double condition : {0, 1}) {
      EXPECT_TRUE(matches(
          runModel(check(Interpreter::fromFile(path)), {words, tensor(kBool, {}, {condition})})[0],
          expected, tolerance));
    }
    return static_cast<double>(std::filesystem::file_size(path)) / kTableBytes;
  }

  /// The weights of a session that has taken both branches, in tables: in all, and packed.
  std::pair<double, double> sessionTables(const Interpreter& model, bool optimize = true) const {
    Session session = check(model.createSession({.threads = 1, .optimize = optimize}));
    for (const double condition : {0, 1}) {
      run(session, {words, tensor(kBool, {}, {condition})});
    }
    for (const OperatorProfile& step : check(session.profile()).operators) {
      EXPECT_NE(step.op, "Transpose");
    }
    return {static_cast<double>(session.memory().weights) / kTableBytes,
            static_cast<double>(session.runtime().memoryUse().weights) / kTableBytes};
  }

  TemporaryFolder folder;
  Constant table = randomTensor({kWords, kWidth}, 1);
  Constant words = int64s({3}, {5, 0, kWords - 1});
};

TEST_F(TiedWeightsTest, AnOutputLayerPacksTheTableItself) {
  const Interpreter model = modelOf(outputLayer("table", "y"));
  EXPECT_LT(storedTables(model), 1.1);
  const Interpreter direct =
      modelOf({nodeProto("Gemm", {"rows", "table"}, {"y"}, {{"transB", int64_t{1}}})});
  EXPECT_EQ(sessionTables(model), sessionTables(direct));
  EXPECT_EQ(sessionTables(model, false), sessionTables(direct, false));
}

TEST_F(TiedWeightsTest, ALookupReadsTheTableThatTheOutputLayerHasPacked) {
  const Texts inBranches = {choice(outputLayer("table", "a"), outputLayer("table", "b"))};
  for (const Interpreter& model : {modelOf(outputLayer("table", "y")), modelOf(inBranches)}) {
    Session session = check(model.createSession({.threads = 1}));
    run(session, {words, tensor(kBool, {}, {1})});
    EXPECT_EQ(check(session.profile()).operators.front().op, "PackedGather");
    EXPECT_LT(sessionTables(model).second, 1.1);
  }
}

TEST_F(TiedWeightsTest, ALookupInAPackedTableGivesEveryRowExactly) {
  for (const int64_t rows : {5, 65, 333}) {
    table = randomTensor({rows, kWidth + 3}, 2);
    std::vector<float> values(table.values<float>().begin(), table.values<float>().end());
    values.front() = -0.0F;
    values.back() = std::numeric_limits<float>::denorm_min();
    table = floats(table.dims(), values);
    Integers all(2 * rows);
    std::iota(all.begin(), all.end(), -rows);
    const Constant indices = Constant::ofIntegers(all);
    const Constant condition = tensor(kBool, {}, {0});
    Session session =
        check(modelOf(outputLayer("table", "y")).createSession({.extraOutputs = {"rows"}}));
    EXPECT_EQ(run(session, {indices, condition})[1], runOperator("Gather", {table, indices}));
    check(session.setInput(0, TensorView(&rows, {1})));
    EXPECT_EQ(session.run().error().code(), ErrorCode::kBadInput);
  }
}

TEST_F(TiedWeightsTest, ALookupInTheTransposeOfAnOutputLayerMakesNoCopy) {
  const Interpreter model = loadBytes(
      modelProto({.inputs = {valueInfo("x", kInt64, {-1}), valueInfo("c", kBool, {})},
                  .initializers = {tensorProto("weights", runOperator("Transpose", {table}))},
                  .nodes = {nodeProto("Transpose", {"weights"}, {"table"}),
                            nodeProto("Gather", {"table", "x"}, {"rows"}),
                            nodeProto("MatMul", {"rows", "weights"}, {"y"})}}));
  EXPECT_LT(storedTables(model), 1.1);
  EXPECT_LT(sessionTables(model).first, 1.1);
}

TEST_F(TiedWeightsTest, BranchesShareTheOuterGraphsTable) {
  const Interpreter model = modelOf({choice(outputLayer("table", "a"), outputLayer("table", "b"))});
  EXPECT_LT(storedTables(model), 1.1);
  EXPECT_LT(sessionTables(model).second, 1.1);
}

TEST_F(TiedWeightsTest, ViewsAndEqualInitializersAreTheSameWeight) {
  Texts nodes = outputLayer("view", "y");
  nodes.push_back(nodeProto("Reshape", {"copy", "shape"}, {"view"}));
  const Interpreter model = modelOf(nodes, {tensorProto("copy", table.reshaped({kWords * kWidth})),
                                            tensorProto("shape", int64s({2}, {kWords, kWidth}))});
  EXPECT_LT(storedTables(model), 1.1);
}

TEST_F(TiedWeightsTest, WeightsThatDifferInOneElementStayApart) {
  std::vector<float> values(table.values<float>().begin(), table.values<float>().end());
  values.back() += 1;
  const Interpreter model =
      modelOf(outputLayer("other", "y"), {tensorProto("other", floats(table.dims(), values))});
  EXPECT_EQ(model.summary().weightBytes, 2 * kTableBytes);
}

TEST_F(TiedWeightsTest, ACastThatBothBranchesFoldIsPackedOnce) {
  const auto narrowed = [](const std::string& result) {
    Texts nodes = outputLayer(result + "_wide", result);
    nodes.push_back(nodeProto("Cast", {"table"}, {result + "_half"}, {{"to", int64_t{10}}}));
    nodes.push_back(
        nodeProto("Cast", {result + "_half"}, {result + "_wide"}, {{"to", int64_t{1}}}));
    return nodes;
  };
  const Interpreter model = modelOf({choice(narrowed("a"), narrowed("b"))});
  EXPECT_LT(storedTables(model, 1e-2), 1.1);
  EXPECT_LT(sessionTables(model).second, 1.1);
}

TEST_F(TiedWeightsTest, QuantisedLayersShareTheirCodes) {
  const Interpreter model = modelOf(outputLayer("table", "y"));
  for (const auto& [type, tables] : {std::pair(Quantization::kFp16Weights, 0.55),
                                     {Quantization::kInt8Weights, 0.3},
                                     {Quantization::kInt4Weights, 0.3}}) {
    const QuantizedModel result = check(quantize(model, {.type = type}));
    EXPECT_EQ(result.layers.size(), 2);
    EXPECT_LT(storedTables(result.model, 0.1), tables);
  }
}

TEST_F(TiedWeightsTest, QuantisedBranchesShareTheOuterGraphsCodes) {
  const Interpreter model = modelOf({choice(outputLayer("table", "a"), outputLayer("table", "b"))});
  EXPECT_LT(storedTables(check(quantize(model)).model, 0.1), 0.3);
}

TEST_F(TiedWeightsTest, ATableThatABranchNeedsInFloatGetsNoCodesBesideIt) {
  const Texts notALayer = {
      nodeProto("Einsum", {"rows", "table"}, {"b"}, {{"equation", std::string("ik,jk->ij")}})};
  const Interpreter model = modelOf({choice(outputLayer("table", "a"), notALayer)});
  EXPECT_LT(storedTables(check(quantize(model)).model), 1.1);
}

TEST_F(TiedWeightsTest, ALayerWhoseWeightsAreComputedFromTiedOnesIsStillQuantised) {
  const Interpreter model =
      modelOf({nodeProto("Abs", {"table"}, {"weights"}),
               nodeProto("Gemm", {"rows", "weights"}, {"y"}, {{"transB", int64_t{1}}})});
  EXPECT_EQ(model.summary().weightBytes, kTableBytes);
  EXPECT_THAT(check(quantize(model)).layers,
              testing::AllOf(testing::SizeIs(2),
                             testing::Each(testing::Field(&QuantizedLayer::weightType, kInt8))));
}

}  // namespace
}  // namespace linnet::test
