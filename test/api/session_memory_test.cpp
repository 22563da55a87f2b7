#include <algorithm>
#include <array>
#include <filesystem>

#include "support/sample_models.h"
#include "support/temporary_folder.h"

namespace linnet::test {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

/// Sums the matrix of the differences between a column's entries, which is as large as its square.
Interpreter quadraticModel() {
  TestModel model;
  const ValueId column = model.input(kFloat32, {-1, 1});
  const ValueId differences = model.add("Sub", {column, model.transpose(column, {1, 0})});
  model.output(model.add("ReduceSum", {model.add("Abs", {differences})}));
  return model.load();
}

TEST(SessionMemory, ABudgetRefusesAHugeActivationWithItsSizeAndTheSessionStillWorks) {
  Session session =
      check(quadraticModel().createSession({.threads = 1, .memoryLimit = 256 * kMebibyte}));
  check(session.setInput(0, viewOf(randomTensor({32768, 1}, 1))));
  const MemoryPlan plan = check(session.planMemory(std::array{Shape{32768, 1}}));
  EXPECT_EQ(plan.arena / kMebibyte, 4096);
  EXPECT_TRUE(failsWith(session.run(), ErrorCode::kOutOfMemory,
                        {concat("needs ", plan.arena + plan.separate, " bytes"), "(256 MiB)"}));
  EXPECT_LT(session.runtime().memoryUse().activations, kMebibyte);
  EXPECT_EQ(run(session, {floats({2, 1}, {1, 4})})[0], floats({1, 1}, {6}));
}

TEST(SessionMemory, ABudgetRefusesAVastAxisBeforeItIsPlanned) {
  TestModel model;
  const ValueId sizes = model.integers({1, int64_t{1} << 40});
  model.output(model.add("Resize", {model.input(kFloat32, {1, 2}), kNoValue, kNoValue, sizes},
                         {{"mode", std::string("linear")}}));
  Session session = check(model.load().createSession({.threads = 1, .memoryLimit = kMebibyte}));
  check(session.setInput(0, viewOf(randomTensor({1, 2}, 1))));
  EXPECT_TRUE(failsWith(session.run(), ErrorCode::kOutOfMemory, {"Resize", "4398046511104 bytes"}));
}

TEST(SessionMemory, ABudgetRefusesWeightsBeforeTheyArePacked) {
  TestModel model;
  model.output(addDenseLayer(model, model.input(kFloat32, {1, 1024}), 1024, 512, 1));
  Session session = check(model.load().createSession({.threads = 1, .memoryLimit = kMebibyte}));
  check(session.setInput(0, viewOf(randomTensor({1, 1024}, 1))));
  EXPECT_TRUE(failsWith(session.resize(), ErrorCode::kOutOfMemory, {"for weights"}));
  EXPECT_EQ(session.runtime().memoryUse().weights, 0);
}

TEST(SessionMemory, AnExpandedWeightCountsBesideItsPackedForm) {
  TestModel model;
  const Constant halves = runOperator("Cast", {randomTensor({512, 512}, 1)}, {{"to", int64_t{10}}});
  const ValueId weights = model.add("Cast", {model.constant(halves)}, {{"to", int64_t{1}}});
  model.output(model.add("MatMul", {model.input(kFloat32, {1, 512}), weights}));
  Session session = check(model.load().createSession({.threads = 1}));
  const MemoryPlan planned = check(session.planMemory(std::array{Shape{1, 512}}));
  EXPECT_EQ(planned.weights / kMebibyte, 2);
  run(session, {randomTensor({1, 512}, 2)});
  EXPECT_EQ(session.memory().weights, planned.weights);
}

TEST(SessionMemory, ABudgetCoversOutputsThatAreSizedAsTheyRun) {
  TestModel model;
  model.output(model.add("NonZero", {model.input(kFloat32, {-1, 1, 1, 1})}));
  Session session = check(model.load().createSession({.threads = 1, .memoryLimit = kMebibyte}));
  check(session.setInput(0, viewOf(randomTensor({50000, 1, 1, 1}, 1, 1, 2))));
  EXPECT_TRUE(failsWith(session.run(), ErrorCode::kOutOfMemory, {"NonZero"}));
  EXPECT_EQ(run(session, {floats({2, 1, 1, 1}, {0, 1})})[0], int64s({4, 1}, {1, 0, 0, 0}));
}

TEST(SessionMemory, ThePlannedSizeIsKnownBeforeAnythingIsAllocated) {
  TestModel model;
  buildImageModel(model);
  Session session = check(model.load().createSession({.threads = 1}));
  const MemoryPlan planned = check(session.planMemory(std::array{Shape{2, 3, 20, 24}}));
  EXPECT_EQ(session.runtime().memoryUse().activations, 0);
  EXPECT_EQ(session.runtime().memoryUse().weights, 0);
  EXPECT_TRUE(failsWith(session.planMemory(std::array{Shape{2, 3}}), ErrorCode::kBadInput));

  run(session, {randomTensor({2, 3, 20, 24}, 1)});
  EXPECT_EQ(session.memory().weights, planned.weights);
  EXPECT_EQ(session.memory().arena, planned.arena);
  EXPECT_EQ(session.memory().separate, (2 * 3 * 20 * 24 + 2 * 10) * sizeof(float));
  EXPECT_EQ(session.memory().separate, planned.separate);
  EXPECT_GT(planned.peakLive, 0);
  EXPECT_LE(planned.peakLive, planned.arena);
}

/// Small and large maps take different algorithms, each of which packs the weights its own way.
ValueId addConvolution(GraphBuilder& model, ValueId image) {
  return model.add("Conv", {image, model.constant(randomTensor({64, 64, 3, 3}, 1))},
                   {{"pads", Integers{1, 1, 1, 1}}});
}

Interpreter convolutionModel() {
  TestModel model;
  model.output(addConvolution(model, model.input(kFloat32, {1, 64, -1, -1})));
  return model.load();
}

Constant imageOfSide(int64_t side) {
  return randomTensor({1, 64, side, side}, 2);
}

size_t totalOf(const MemoryPlan& plan) {
  return plan.weights + plan.arena + plan.separate;
}

/// Runs each set of inputs after each other, under the tightest limit that all fit when fresh.
void expectEachToFitAfterAny(const Interpreter& model,
                             const std::vector<std::vector<Constant>>& inputSets) {
  std::vector<size_t> needs;
  std::vector<std::vector<Constant>> results;
  for (const std::vector<Constant>& inputs : inputSets) {
    Session fresh = check(model.createSession({.threads = 1}));
    results.push_back(run(fresh, inputs));
    needs.push_back(totalOf(fresh.memory()));
  }
  const size_t limit = std::ranges::max(needs);
  Session session = check(model.createSession({.threads = 1, .memoryLimit = limit}));
  for (size_t first = 0; first < inputSets.size(); ++first) {
    for (size_t second = first + 1; second < inputSets.size(); ++second) {
      for (const size_t index : {first, second, first}) {
        EXPECT_EQ(run(session, inputSets[index]), results[index]);
        EXPECT_EQ(totalOf(session.memory()), needs[index]);
        // Buffers that are too small to trim may each keep a little.
        const MemoryUse held = session.runtime().memoryUse();
        EXPECT_LE(held.weights + held.activations, limit + kMebibyte / 8);
      }
    }
  }
}

TEST(SessionMemory, WhatFitsAFreshSessionFitsAfterOtherShapes) {
  expectEachToFitAfterAny(convolutionModel(),
                          {{imageOfSide(2)}, {imageOfSide(9)}, {imageOfSide(40)}});
}

TEST(SessionMemory, WhatABranchOrAnotherInputHeldIsNoObstacle) {
  using Ids = std::vector<ValueId>;
  const auto branch = [](size_t taken) {
    return subgraph({kFloat32, kFloat32}, [taken](GraphBuilder& body, const Ids& inputs) {
      return Ids{
          body.add("ReduceSum", {body.add("NonZero", {addConvolution(body, inputs[taken])})})};
    });
  };
  TestModel model;
  const Ids inputs = {model.input(kBool, {}), model.input(kFloat32, {1, 64, -1, -1}),
                      model.input(kFloat32, {1, 64, -1, -1})};
  model.output(model.add("If", inputs, {{"then_branch", branch(0)}, {"else_branch", branch(1)}}));
  expectEachToFitAfterAny(model.load(),
                          {{tensor(kBool, {}, {1}), imageOfSide(32), imageOfSide(2)},
                           {tensor(kBool, {}, {0}), imageOfSide(2), imageOfSide(32)},
                           {tensor(kBool, {}, {0}), imageOfSide(32), imageOfSide(2)}});
}

TEST(SessionMemory, PackedWeightsGoWithTheLastPlanThatNeedsThem) {
  const Interpreter model = convolutionModel();
  Session session = check(model.createSession({.threads = 1, .planCacheSize = 1}));
  const size_t small = check(session.planMemory(std::array{Shape{1, 64, 2, 2}})).weights;
  run(session, {imageOfSide(40)});
  ASSERT_GT(session.runtime().memoryUse().weights, small);
  EXPECT_EQ(check(session.planMemory(std::array{Shape{1, 64, 2, 2}})).weights, small);
  run(session, {imageOfSide(2)});
  EXPECT_EQ(session.runtime().memoryUse().weights, small);
  session.releaseMemory();
  EXPECT_EQ(session.memory().weights, 0);
  EXPECT_EQ(session.runtime().memoryUse().weights, 0);
  EXPECT_EQ(session.runtime().memoryUse().reclaimable, 0);
}

TEST(SessionMemory, WeightsThatTheNextPlanNeedsAreNotPackedAgain) {
  const TemporaryFolder folder;
  const Runtime runtime =
      check(Runtime::create({.threads = 1, .weightFolder = folder.path(), .cacheWeights = true}));
  TestModel model;
  model.output(addDenseLayer(model, model.input(kFloat32, {-1, 64}), 64, 64, 1));
  Session session = check(model.load().createSession(
      {.memoryLimit = kMebibyte, .runtime = runtime, .planCacheSize = 1}));
  run(session, {randomTensor({20, 64}, 2)});
  // Any packing from now on would write its file again.
  ASSERT_EQ(folder.entries().size(), 1);
  std::filesystem::remove(folder.entries().front());
  run(session, {randomTensor({30, 64}, 2)});
  check(session.setInput(0, viewOf(randomTensor({3000, 64}, 2))));
  EXPECT_TRUE(failsWith(session.run(), ErrorCode::kOutOfMemory));
  run(session, {randomTensor({20, 64}, 2)});
  EXPECT_EQ(folder.entries(), Texts());
}

TEST(SessionMemory, AChainWorksInPlaceAndReshapesCopyNothing) {
  TestModel model;
  ValueId value = model.add("Neg", {model.input(kFloat32, {64, 64})});
  value = model.add("Reshape", {model.add("Exp", {value}), model.integers({16, 256})});
  model.output(model.add("ReduceSum", {model.add("Sqrt", {value}), model.integers({1})}));
  Session session = check(model.load().createSession({.threads = 1, .optimize = false}));
  run(session, {randomTensor({64, 64}, 1)});
  EXPECT_LT(session.memory().arena, sizeof(float) * 64 * 64 * 3 / 2);
  EXPECT_EQ(check(session.profile()).operators.size(), 4);
}

TEST(SessionMemory, SessionsThatShareAnArenaNeedOnlyTheLargest) {
  const Runtime runtime = check(Runtime::create({.threads = 1}));
  const SharedArena arena = check(SharedArena::create(runtime));
  Session large = check(quadraticModel().createSession({.runtime = runtime, .arena = arena}));
  Session small = check(quadraticModel().createSession({.runtime = runtime, .arena = arena}));
  const Constant input = randomTensor({512, 1}, 1);
  const Constant expected = run(large, {input})[0];
  const size_t bytes = arena.bytes();
  run(small, {randomTensor({500, 1}, 2)});
  EXPECT_GE(bytes, kMebibyte);
  EXPECT_EQ(arena.bytes(), bytes);
  EXPECT_LT(runtime.memoryUse().activations, bytes * 3 / 2);
  EXPECT_EQ(copyOf(check(large.output(0))), expected);

  check(large.run({.before = [&](const OperatorEvent&) {
    return static_cast<bool>(failsWith(small.run(), ErrorCode::kBadOption, {"shares its arena"}));
  }}));
  small.releaseMemory();
  EXPECT_EQ(arena.bytes(), 0);
  EXPECT_EQ(run(large, {input})[0], expected);
}

}  // namespace
}  // namespace linnet::test
