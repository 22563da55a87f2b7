/// Optimised graphs against the same ones with no pass and no reuse of memory. They must agree
/// on values, and on which sizes they refuse. For a longer search, pass --gtest_repeat=N: each
/// repeat takes new seeds.
#include <array>
#include <random>
#include <span>

#include "random_graph.h"

namespace linnet::test {
namespace {

constexpr uint32_t kGraphsPerTest = 150;
constexpr int kOtherSizes = 3;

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

void declareInputs(TestModel& model, const std::vector<Constant>& inputs,
                   const Integers& varyingAxes) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    SymbolicShape shape = toSymbolic(inputs[index].dims());
    for (const int64_t axis : varyingAxes) {
      shape[axis] = Dim::unknown();
    }
    model.graph().values[model.graph().inputs[index]].shape = shape;
  }
}

void expectResults(Session& session, const std::vector<Constant>& inputs,
                   const std::vector<Constant>& expected) {
  const std::vector<Constant> actual = run(session, inputs);
  for (size_t index = 0; index < expected.size(); ++index) {
    EXPECT_TRUE(matches(actual[index], expected[index], kDifferentialTolerance))
        << "output " << index;
  }
  EXPECT_EQ(run(session, inputs), actual);
}

/// Inputs with one axis of another size, often 0 or 1, in all of them or in the last alone.
std::vector<Constant> withOtherSize(std::vector<Constant> inputs, const Integers& varyingAxes,
                                    std::mt19937& random) {
  const int64_t axis = varyingAxes[random() % varyingAxes.size()];
  Dims dims = inputs[0].dims();
  const Integers sizes = {0, 0, 1, dims[axis] + 1, dims[axis] * 2};
  dims[axis] = sizes[random() % sizes.size()];
  for (size_t index = random() % 3 == 0 ? inputs.size() - 1 : 0; index < inputs.size(); ++index) {
    inputs[index] = randomTensor(dims, random());
  }
  return inputs;
}

/// A model that declares the very sizes of its inputs has all its rules run before any rewrite, so
/// it is the judge of which inputs are valid.
void compareAtOtherSizes(TestModel& model, const std::vector<Constant>& inputs,
                         std::span<Session> sessions) {
  SCOPED_TRACE(concat("resized from ", inputs.front().dims(), " to ", inputs.back().dims()));
  declareInputs(model, inputs, {});
  std::vector<Constant> expected;
  const std::string verdict = refusal([&] { expected = plainResults(model.load(), inputs); });
  for (Session& session : sessions) {
    const std::string found = refusal([&] { expectResults(session, inputs, expected); });
    EXPECT_EQ(found.empty(), verdict.empty()) << found << verdict;
  }
}

void compareGraph(uint32_t seed, const Integers& varyingAxes) {
  TestModel model;
  const std::vector<Constant> inputs = buildRandomGraph(model, seed);
  SCOPED_TRACE(concat("seed ", seed, ", input ", inputs[0].dims(), "\n", listing(model.graph())));
  declareInputs(model, inputs, varyingAxes);
  EXPECT_EQ(refusal([&] {
              const Interpreter net = model.load();
              std::array sessions = {check(net.createSession({.threads = 1})),
                                     check(net.createSession({.threads = 1, .optimize = false}))};
              expectResults(sessions[0], inputs, plainResults(net, inputs));
              std::mt19937 random(seed);
              for (int count = 0; count < kOtherSizes && !varyingAxes.empty(); ++count) {
                compareAtOtherSizes(model, withOtherSize(inputs, varyingAxes, random), sessions);
              }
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

TEST(Differential, VaryingBatch) {
  static uint32_t seed = 3000000;
  compareGraphs(seed, {0});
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
