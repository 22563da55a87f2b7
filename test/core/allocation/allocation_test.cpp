#include <random>

#include "base/sequence_type.h"
#include "heap_meter.h"
#include "support/decoder_pair.h"
#include "support/sample_decoder.h"
#include "support/sample_models.h"

namespace linnet::test {
namespace {

/// What it takes to set the inputs, run, and read an output.
int64_t allocationsOfRun(Session& session, const std::vector<Constant>& inputs) {
  const int64_t before = allocationCount();
  for (size_t index = 0; index < inputs.size(); ++index) {
    check(session.setInput(index, viewOf(inputs[index])));
  }
  check(session.run());
  check(session.output("output_0"));
  return allocationCount() - before;
}

/// Runs each set of inputs once, and expects no allocation from then on.
void expectSteadyRuns(const TestModel& model, const std::vector<std::vector<Constant>>& inputSets) {
  for (const int threads : {1, 3}) {
    Session session = check(model.load().createSession({.threads = threads}));
    for (const std::vector<Constant>& inputs : inputSets) {
      EXPECT_GT(allocationsOfRun(session, inputs), 0);
    }
    const size_t held = session.runtime().memoryUse().activations;
    for (int round = 0; round < 2; ++round) {
      for (const std::vector<Constant>& inputs : inputSets) {
        EXPECT_EQ(allocationsOfRun(session, inputs), 0) << threads << " threads";
        EXPECT_EQ(session.runtime().memoryUse().activations, held);
      }
    }
  }
}

TEST(Allocation, NoneAfterTheFirstRunOfAnImage) {
  TestModel model;
  buildImageModel(model);
  expectSteadyRuns(model, {{randomTensor({1, 3, 48, 48}, 1)}});
}

TEST(Allocation, NoneWhenKnownLengthsAlternate) {
  TestModel model;
  buildSequenceModel(model);
  expectSteadyRuns(model, {{randomTensor({7, 16}, 1)}, {randomTensor({200, 16}, 2)}});
}

TEST(Allocation, NoneAsADecoderStepsWithinItsCapacity) {
  using enum SampleDecoder::Form;
  for (const auto form : {kGroupQuery, kMultiHead, kAttention, kPlainOperators}) {
    DecoderPair decoder(SampleDecoder(form).load(), {.threads = 2});
    check(decoder.held().reserveCache(300));
    ASSERT_TRUE(decoder.step(240) && decoder.step(1));
    while (decoder.held().cacheLength() < 300) {
      const auto inputs = decoder.inputs(1);
      const int64_t before = allocationCount();
      decoder.runHeld(inputs);
      ASSERT_EQ(allocationCount(), before);
      ASSERT_TRUE(decoder.follow(inputs));
    }
  }
}

TEST(Allocation, NoneInLoopsBranchesOrAfterDataDependentShapes) {
  using Ids = std::vector<ValueId>;
  const auto branch = [](const char* op) {
    return subgraph({kFloat32}, [op](GraphBuilder& body, const Ids& inputs) {
      return Ids{body.add(op, inputs)};
    });
  };
  const GraphPtr body =
      subgraph({kInt64, kBool, kFloat32}, [&](GraphBuilder& step, const Ids& inputs) {
        const ValueId next =
            step.add("If", {step.add("Less", {inputs[0], step.scalar(kInt64, 2)}), inputs[2]},
                     {{"then_branch", branch("Neg")}, {"else_branch", branch("Relu")}});
        return Ids{inputs[1], next, next};
      });
  TestModel model;
  const Ids results = model.addWithOutputs(
      2, "Loop", {model.scalar(kInt64, 9), kNoValue, model.input(kFloat32, {-1})},
      {{"body", body}});
  model.output(model.add("Neg", {model.add("NonZero", {results[1]})}));
  expectSteadyRuns(model, {{randomTensor({30}, 1)}, {randomTensor({5}, 2)}});
}

TEST(Allocation, NoneInSequencesOrInStatesThatChangeBuffers) {
  using Ids = std::vector<ValueId>;
  const GraphPtr body = subgraph({kInt64, kBool, sequenceOf(kFloat32), kFloat32}, [](GraphBuilder&
                                                                                         step,
                                                                                     const Ids&
                                                                                         inputs) {
    const ValueId first = step.scalar(kInt64, 0);
    const ValueId twice = step.add("Concat", {inputs[3], inputs[3]}, {{"axis", int64_t{0}}});
    const ValueId longer = step.add("SequenceInsert", {inputs[2], twice});
    return Ids{inputs[1], step.add("SequenceErase", {longer, first}), step.add("Neg", {inputs[3]})};
  });
  TestModel model;
  const ValueId input = model.input(kFloat32, {-1, 1000});
  const ValueId rows = model.add("SplitToSequence", {input});
  const Ids results = model.addWithOutputs(
      2, "Loop", {model.scalar(kInt64, 3), kNoValue, rows, input}, {{"body", body}});
  model.output(model.add("ConcatFromSequence", {results[0]}, {{"axis", int64_t{0}}}));
  expectSteadyRuns(model, {{randomTensor({5, 1000}, 1)}, {randomTensor({2, 1000}, 2)}});
}

TEST(Allocation, NoneInALoopWhoseStateGrowsOrWhoseSliceMoves) {
  using Ids = std::vector<ValueId>;
  for (const bool grows : {true, false}) {
    const GraphPtr body =
        subgraph({kInt64, kBool, kFloat32, kFloat32}, [&](GraphBuilder& step, const Ids& inputs) {
          const ValueId start = step.add("Unsqueeze", {inputs[0], step.integers({0})});
          const ValueId end = step.add("Add", {start, step.integers({2})});
          const Ids parts = {inputs[2], step.add("Slice", {inputs[3], start, end})};
          return Ids{inputs[1], grows ? step.add("Concat", parts, {{"axis", int64_t{0}}})
                                      : step.add("Add", parts)};
        });
    TestModel model;
    const Ids inputs = {model.scalar(kInt64, grows ? 100 : 5000), kNoValue,
                        model.input(kFloat32, {2}), model.input(kFloat32, {-1})};
    model.output(model.add("Loop", inputs, {{"body", body}, {"outer_inputs", int64_t{1}}}));
    expectSteadyRuns(model, {{randomTensor({2}, 1), randomTensor({6000}, 2)}});
  }
}

/// A loop that reads its growing state, and either the last position of it or all of it.
void buildReadingLoop(TestModel& model, const char* reader) {
  using Ids = std::vector<ValueId>;
  const GraphPtr body =
      subgraph({kInt64, kBool, kFloat32}, [&](GraphBuilder& step, const Ids& inputs) {
        const ValueId read = step.add(reader, {inputs[2], step.integers({-1})});
        return Ids{inputs[1], step.add("Concat", {inputs[2], read}, {{"axis", int64_t{0}}})};
      });
  model.output(model.add("Loop", {model.input(kInt64, {}), kNoValue, model.input(kFloat32, {2})},
                         {{"body", body}}));
}

TEST(Allocation, NoneInALongLoopThatReadsOnePositionOfItsGrowingState) {
  TestModel model;
  buildReadingLoop(model, "Gather");
  expectSteadyRuns(model, {{int64s({}, {5000}), randomTensor({2}, 1)}});
}

TEST(Allocation, ALoopWithMoreShapesThanPlansKeepsThoseOfItsFirstTurns) {
  TestModel model;
  buildReadingLoop(model, "ReduceMax");
  Session session = check(model.load().createSession({.threads = 1}));
  const Constant first = randomTensor({2}, 1);
  EXPECT_GT(allocationsOfRun(session, {int64s({}, {10'000}), first}), 0);
  EXPECT_EQ(allocationsOfRun(session, {int64s({}, {100}), first}), 0);
}

TEST(Allocation, ThousandsOfSmallerShapesAddLittleAndAReleaseGivesItBack) {
  constexpr int64_t kLargest = int64_t{1} << 20;
  TestModel model;
  const ValueId input = model.input(kFloat32, {-1});
  const ValueId sums = model.add("CumSum", {input, model.scalar(kInt64, 0)});
  model.output(model.add("Mul", {model.add("Softmax", {sums}), sums}));
  Session session = check(model.load().createSession({.threads = 1}));
  const std::vector<float> values(kLargest);
  const int64_t baseline = liveHeapBytes();
  const auto held = [&] {
    return static_cast<int64_t>(session.runtime().memoryUse().activations) + liveHeapBytes() -
           baseline;
  };
  check(session.bindInput(0, {values, {kLargest}}));
  check(session.run());
  const int64_t peak = held();
  ASSERT_GE(peak, 2 * kLargest * sizeOf(kFloat32));

  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    check(session.bindInput(0, {values, {static_cast<int64_t>(random() % 5000)}}));
    check(session.run());
    ASSERT_LE(held(), peak * 105 / 100);
  }
  session.releaseMemory();
  EXPECT_LT(held(), peak / 100);
  check(session.run());
  EXPECT_LT(held(), peak / 20);
}

}  // namespace
}  // namespace linnet::test
