// What sequences mean is tested against ONNX Runtime. These tests are about their cost.
#include <gmock/gmock.h>

#include "base/sequence_type.h"
#include "support/sample_models.h"

namespace linnet::test {
namespace {

using Ids = std::vector<ValueId>;

/// Appends its second input as often as the first says, and gives the length. A queue drops its
/// oldest tensor each time.
void buildAppending(TestModel& model, bool isQueue) {
  const auto turn = [&](GraphBuilder& step, const Ids& inputs) {
    const ValueId longer = step.add("SequenceInsert", {inputs[2], inputs[3]});
    return Ids{inputs[1],
               isQueue ? step.add("SequenceErase", {longer, step.scalar(kInt64, 0)}) : longer};
  };
  const GraphPtr body = subgraph({kInt64, kBool, sequenceOf(kFloat32), kFloat32}, turn);
  const ValueId count = model.input(kInt64, {});
  const ValueId item = model.input(kFloat32, {-1});
  const ValueId all =
      model.add("Loop", {count, kNoValue, model.add("SequenceConstruct", {item}), item},
                {{"body", body}, {"outer_inputs", int64_t{1}}});
  model.output(model.add("SequenceLength", {all}));
}

TEST(Sequence, AppendingCopiesNothingThatIsAlreadyThere) {
  TestModel model;
  buildAppending(model, /*isQueue=*/false);
  // Copying the entries each time would take a minute.
  EXPECT_EQ(model.run({int64s({}, {200'000}), floats({1}, {1})})[0], int64s({}, {200'001}));
}

TEST(Sequence, GrowsAtBothEndsWithoutCopies) {
  const auto turn = [](GraphBuilder& step, const Ids& inputs) {
    const ValueId item = step.add("Unsqueeze", {inputs[0], step.integers({0})});
    const ValueId longer = step.add("SequenceInsert", {inputs[2], item, step.scalar(kInt64, 0)});
    return Ids{inputs[1], step.add("SequenceInsert", {longer, item})};
  };
  TestModel model;
  const ValueId count = model.input(kInt64, {});
  const ValueId first = model.add("SequenceConstruct", {model.integers({-1})});
  const ValueId all = model.add("Loop", {count, kNoValue, first},
                                {{"body", subgraph({kInt64, kBool, sequenceOf(kInt64)}, turn)}});
  model.output(model.add("ConcatFromSequence", {all}, {{"axis", int64_t{0}}}));
  constexpr int64_t kTurns = 100'000;
  std::vector<int64_t> expected;
  for (int64_t place = -kTurns; place <= kTurns; ++place) {
    expected.push_back(std::abs(place) - 1);
  }
  EXPECT_EQ(model.run({int64s({}, {kTurns})})[0], int64s({2 * kTurns + 1}, expected));
}

TEST(Sequence, ALongFirstStateIsNotCutIntoPositions) {
  const auto turn = [](GraphBuilder& step, const Ids& inputs) {
    const ValueId last = step.add("Gather", {inputs[2], step.integers({-1})});
    return Ids{inputs[1], step.add("Concat", {inputs[2], last}, {{"axis", int64_t{0}}})};
  };
  TestModel model;
  model.output(model.add("Loop",
                         {model.scalar(kInt64, 4), kNoValue, model.input(kFloat32, {16000})},
                         {{"body", subgraph({kInt64, kBool, kFloat32}, turn)}}));
  EXPECT_EQ(model.run({randomTensor({16000}, 1)}, {.memoryLimit = 1 << 20})[0].dims(), Dims{16004});
}

TEST(Sequence, ItsOperatorsShowInAProfile) {
  TestModel model;
  buildAppending(model, /*isQueue=*/true);
  Session session = check(model.load().createSession({.threads = 1}));
  run(session, {int64s({}, {2}), floats({3}, {1, 2, 3})});
  Texts operators;
  for (const OperatorProfile& step : check(session.profile()).operators) {
    operators.push_back(step.op);
  }
  EXPECT_EQ(operators, (Texts{"SequenceConstruct", "SequenceInsert", "SequenceErase",
                              "SequenceInsert", "SequenceErase", "SequenceLength"}));
}

TEST(Sequence, ObeysTheMemoryLimitEvenIfItsTensorsAreEmpty) {
  TestModel model;
  buildAppending(model, /*isQueue=*/false);
  Session session = check(model.load().createSession({.threads = 1, .memoryLimit = 1 << 20}));
  for (const int64_t length : {0, 10'000}) {
    const Constant item = randomTensor({length}, 1);
    EXPECT_THAT(refusal([&] {
                  run(session, {int64s({}, {int64_t{1} << 40}), item});
                }),
                testing::HasSubstr("the memory limit is"));
    EXPECT_EQ(run(session, {int64s({}, {20}), item})[0], int64s({}, {21}));
    EXPECT_LE(session.runtime().memoryUse().activations, 1U << 20);
  }
  session.releaseMemory();
  EXPECT_LT(session.runtime().memoryUse().activations, 50'000U);
  EXPECT_EQ(run(session, {int64s({}, {2}), floats({1}, {1})})[0], int64s({}, {3}));
}

TEST(Sequence, AQueueThatRunsBackwardsKeepsNothingThatLeftIt) {
  const auto turn = [](GraphBuilder& step, const Ids& inputs) {
    const ValueId longer =
        step.add("SequenceInsert", {inputs[2], inputs[3], step.scalar(kInt64, 0)});
    return Ids{inputs[1], step.add("SequenceErase", {longer})};
  };
  const GraphPtr body = subgraph({kInt64, kBool, sequenceOf(kFloat32), kFloat32}, turn);
  TestModel model;
  const ValueId item = model.input(kFloat32, {-1});
  const ValueId all = model.add(
      "Loop", {model.scalar(kInt64, 1000), kNoValue, model.add("SequenceConstruct", {item}), item},
      {{"body", body}, {"outer_inputs", int64_t{1}}});
  model.output(model.add("SequenceLength", {all}));
  EXPECT_EQ(model.run({randomTensor({10'000}, 1)}, {.threads = 1, .memoryLimit = 1 << 19})[0],
            int64s({}, {1}));
}

TEST(Sequence, ATensorThatIsErasedGivesItsMemoryBack) {
  TestModel model;
  buildAppending(model, /*isQueue=*/true);
  EXPECT_EQ(model.run({int64s({}, {1000}), randomTensor({10'000}, 1)},
                      {.threads = 1, .memoryLimit = 1 << 19})[0],
            int64s({}, {1}));
}

}  // namespace
}  // namespace linnet::test
