/// Optimised graphs against the same ones with no pass and no reuse of memory. For a longer search,
/// pass --gtest_repeat=N: each repeat takes new seeds.
#include "random_graph.h"

namespace linnet::test {
namespace {

constexpr uint32_t kGraphsPerTest = 150;

/// Fusions reorder a few roundings in each of up to some thirty layers.
constexpr double kDifferentialTolerance = 1e-4;

std::string listing(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    text += concat(node.outputs[0], " ",
                   graph.values[node.outputs[0]].shape.value_or(SymbolicShape()), " = ", node.op);
    for (const ValueId id : node.inputs) {
      text +=
          graph.constant(id) != nullptr ? concat(" ", graph.constant(id)->dims()) : concat(" ", id);
    }
    text += '\n';
  }
  return text;
}

/// With callbacks, nothing is overwritten in place or stored inside another value.
std::vector<Constant> plainResults(const Interpreter& net, const std::vector<Constant>& inputs) {
  Session session = check(net.createSession({.threads = 1, .optimize = false}));
  std::vector<Constant> outputs = run(session, inputs);
  check(session.run(Callbacks()));
  for (size_t index = 0; index < outputs.size(); ++index) {
    EXPECT_EQ(copyOf(check(session.output(index))), outputs[index]) << "output " << index;
  }
  return outputs;
}

void compareGraph(uint32_t seed, const Integers& varyingAxes) {
  TestModel model;
  const std::vector<Constant> inputs = buildRandomGraph(model, seed);
  SCOPED_TRACE(concat("seed ", seed, ", input ", inputs[0].dims(), "\n", listing(model.graph())));
  for (const ValueId id : model.graph().inputs) {
    SymbolicShape shape = toSymbolic(inputs[0].dims());
    for (const int64_t axis : varyingAxes) {
      shape[axis] = Dim::unknown();
    }
    model.graph().values[id].shape = shape;
  }
  EXPECT_EQ(refusal([&] {
              const Interpreter net = model.load();
              const std::vector<Constant> expected = plainResults(net, inputs);
              Session session = check(net.createSession({.threads = 1}));
              const std::vector<Constant> actual = run(session, inputs);
              for (size_t index = 0; index < expected.size(); ++index) {
                EXPECT_TRUE(matches(actual[index], expected[index], kDifferentialTolerance))
                    << "value " << model.graph().outputs[index];
              }
              EXPECT_EQ(run(session, inputs), actual);
            }),
            "");
}

void compareGraphs(uint32_t& nextSeed, const Integers& varyingAxes) {
  for (uint32_t count = 0; count < kGraphsPerTest && !testing::Test::HasFailure(); ++count) {
    compareGraph(nextSeed++, varyingAxes);
  }
}

TEST(Differential, FixedShapes) {
  static uint32_t seed = 0;
  compareGraphs(seed, {});
}

TEST(Differential, VaryingBatchAndPlanes) {
  static uint32_t seed = 1000000;
  compareGraphs(seed, {0, 2, 3});
}

TEST(Differential, EverySizeVarying) {
  static uint32_t seed = 2000000;
  compareGraphs(seed, {0, 1, 2, 3});
}

}  // namespace
}  // namespace linnet::test
