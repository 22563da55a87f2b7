#include <algorithm>
#include <array>
#include <functional>
#include <optional>

#include "support/sample_models.h"

namespace linnet::test {
namespace {

/// Its outputs are a + b and a - b.
Interpreter sumAndDifference() {
  TestModel model;
  const ValueId first = model.input(kFloat32, {-1, 2});
  const ValueId second = model.input(kFloat32, {-1, 2});
  model.output(model.add("Add", {first, second}));
  model.output(model.add("Sub", {first, second}));
  return model.load();
}

class SessionTest : public testing::Test {
 protected:
  Constant result(size_t index) const { return copyOf(check(session_.output(index))); }

  Session session_ = check(sumAndDifference().createSession({.threads = 1}));
  std::vector<float> first_ = {5, 7};
  std::vector<float> second_ = {1, 2};
};

TEST_F(SessionTest, NamesWhatIsMissingOrWrongAndStillWorks) {
  using enum ErrorCode;
  check(session_.setInput("input_0", {first_, {1, 2}}));
  EXPECT_TRUE(failsWith(session_.run(), kBadInput, {"'input_1'", "not been set"}));
  EXPECT_TRUE(failsWith(session_.output(0), kBadInput, {"'output_0'"}));
  EXPECT_TRUE(failsWith(session_.setInput("x", {first_, {1, 2}}), kBadInput, {"'x'", "'input_1'"}));
  EXPECT_TRUE(failsWith(session_.setInput(2, {first_, {1, 2}}), kBadInput, {"input 2"}));
  EXPECT_TRUE(failsWith(session_.setInput(0, {first_, {2, 1}}), kBadInput,
                        {"'input_0'", "[2, 1]", "[?, 2]"}));
  EXPECT_TRUE(failsWith(session_.setInput(0, {first_, {2, 2}}), kBadInput, {"holds 2"}));
  check(session_.setInput(1, {std::array<uint8_t, 2>{1, 2}, {1, 2}}));
  check(session_.run());
  EXPECT_EQ(copyOf(check(session_.output("output_1"))), floats({1, 2}, {4, 5}));
}

TEST_F(SessionTest, OutputsFedBackAsViewsGiveTheRecurrence) {
  run(session_, {floats({1, 2}, first_), floats({1, 2}, second_)});
  for (int step = 0; step < 100; ++step) {
    for (int index = 0; index < 2; ++index) {
      const float sum = first_[index] + second_[index];
      second_[index] = first_[index] - second_[index];
      first_[index] = sum;
    }
    const TensorView sum = check(session_.output(0));
    const TensorView difference = check(session_.output(1));
    check(session_.setInput(0, sum));
    check(session_.setInput(1, difference));
    ASSERT_EQ(copyOf(sum), floats({1, 2}, first_));
    ASSERT_EQ(copyOf(difference), floats({1, 2}, second_));
    check(session_.run());
  }
}

TEST_F(SessionTest, AnOutputViewOutlastsLargerInputs) {
  run(session_, {floats({1, 2}, first_), floats({1, 2}, second_)});
  const TensorView sum = check(session_.output(0));
  check(session_.setInput(0, viewOf(randomTensor({100000, 2}, 1))));
  EXPECT_EQ(copyOf(sum), floats({1, 2}, {6, 9}));
}

TEST_F(SessionTest, ReadsAndWritesBoundMemory) {
  std::vector<float> sum(3, -1);
  check(session_.bindInput(0, {first_, {1, 2}}));
  check(session_.bindInput("input_1", {second_, {1, 2}}));
  check(session_.bindOutput("output_0", {sum, {3}}));
  check(session_.run());
  first_[0] = 50;
  check(session_.run());
  EXPECT_EQ(sum, (std::vector<float>{51, 9, -1}));
  EXPECT_EQ(check(session_.output(0)).data(), sum.data());
  EXPECT_EQ(first_, (std::vector<float>{50, 7}));

  check(session_.setInput(0, viewOf(floats({2, 2}, {1, 1, 2, 2}))));
  EXPECT_TRUE(failsWith(session_.run(), ErrorCode::kBadInput, {"'output_0'", "16 bytes", "12"}));
  check(session_.bindOutput(0, {}));
  check(session_.run());
  EXPECT_EQ(result(0), floats({2, 2}, {2, 3, 3, 4}));
  EXPECT_EQ(sum[0], 51);
}

TEST_F(SessionTest, RefusesBindingsThatOverlapOrDifferInType) {
  using enum ErrorCode;
  std::vector<float> memory(6);
  check(session_.bindInput(0, {memory, {1, 2}}));
  check(session_.bindOutput(0, {memory.data() + 2, {2}}));
  EXPECT_TRUE(failsWith(session_.bindOutput(1, {memory.data() + 1, {1}}), kBadInput, {"input_0"}));
  EXPECT_TRUE(failsWith(session_.bindOutput(1, {memory.data() + 3, {2}}), kBadInput, {"output_0"}));
  EXPECT_TRUE(
      failsWith(session_.bindInput(1, {memory.data() + 3, {1, 2}}), kBadInput, {"output_0"}));
  EXPECT_TRUE(failsWith(session_.bindInput(1, {std::array<double, 2>{}, {1, 2}}), kBadInput,
                        {"float64", "float32"}));
  check(session_.bindInput(1, {memory, {1, 2}}));
  check(session_.run());
  EXPECT_TRUE(failsWith(session_.bindInput(1, check(session_.output(1))), kBadInput, {"setInput"}));
}

TEST_F(SessionTest, RunsEmptyTensors) {
  check(session_.bindInput(0, {kFloat32, nullptr, {0, 2}}));
  check(session_.setInput(1, {second_, {1, 2}}));
  check(session_.run());
  EXPECT_EQ(result(0), floats({0, 2}, {}));
}

TEST(Session, EachLengthMatchesAFreshSession) {
  TestModel model;
  buildSequenceModel(model);
  for (const size_t planCacheSize : {1, 2, 16}) {
    Session session =
        check(model.load().createSession({.threads = 1, .planCacheSize = planCacheSize}));
    for (const int64_t length : {7, 300, 1, 300, 7}) {
      const Constant input = randomTensor({length, 16}, length);
      EXPECT_EQ(run(session, {input}), model.run({input})) << length;
    }
  }
}

TEST(Session, NamesAReshapeThatCannotFitAndStillWorks) {
  TestModel model;
  const ValueId input = model.input(kFloat32, {-1});
  model.nameNodes("fold");
  model.output(model.add("Reshape", {input, model.integers({2, 3})}));
  Session session = check(model.load().createSession({.threads = 1}));
  check(session.setInput(0, viewOf(randomTensor({7}, 1))));
  EXPECT_TRUE(
      failsWith(session.run(), ErrorCode::kBadInput, {"'fold'", "Reshape", "[7]", "[2, 3]"}));
  EXPECT_EQ(run(session, {randomTensor({6}, 1)})[0], randomTensor({2, 3}, 1));
}

TEST(Session, OutputsThatAreInputsConstantsOrRepeatsHaveTheirOwnMemory) {
  TestModel model;
  const ValueId input = model.input(kFloat32, {2});
  const ValueId negated = model.add("Neg", {input});
  for (const ValueId id : {input, model.constant(floats({2}, {8, 9})), negated, negated}) {
    model.output(id);
  }
  Session session = check(model.load().createSession({.threads = 1}));
  const std::vector<float> values = {1, 2};
  check(session.bindInput(0, {values, {2}}));
  check(session.run());
  EXPECT_NE(check(session.output(0)).data(), values.data());
  EXPECT_NE(check(session.output(2)).data(), check(session.output(3)).data());
  EXPECT_EQ(run(session, {floats({2}, values)}),
            (std::vector{floats({2}, values), floats({2}, {8, 9}), floats({2}, {-1, -2}),
                         floats({2}, {-1, -2})}));
}

TEST(Session, GivesExtraOutputsEvenIfSimplifyingRemovedThem) {
  TestModel model;
  const ValueId negated = model.add("Neg", {model.input(kFloat32, {2})});
  const ValueId alias = model.add("Identity", {negated});
  const ValueId unused = model.add("Abs", {alias});
  model.output(model.add("Relu", {alias}));
  model.graph().values[negated].name = "negated";
  model.graph().values[alias].name = "alias";
  model.graph().values[unused].name = "unused";
  const Constant input = floats({2}, {3, -4});
  EXPECT_EQ(model.run({input}, {.threads = 1, .extraOutputs = {"negated"}}),
            (std::vector{floats({2}, {0, 4}), floats({2}, {-3, 4})}));
  EXPECT_EQ(model.run({input}, {.threads = 1, .extraOutputs = {"unused", "alias"}}),
            (std::vector{floats({2}, {0, 4}), floats({2}, {3, 4}), floats({2}, {-3, 4})}));
  EXPECT_TRUE(failsWith(model.load().createSession({.extraOutputs = {"none"}}),
                        ErrorCode::kBadOption, {"'none'"}));
}

TEST(Session, RefusesBadOptions) {
  const Interpreter net = sumAndDifference();
  const Runtime runtime = check(Runtime::create({.threads = 1}));
  for (const SessionOptions& options :
       {SessionOptions{.threads = -1}, SessionOptions{.threads = 2, .runtime = runtime},
        SessionOptions{.planCacheSize = 0}, SessionOptions{.backend = "none"}}) {
    EXPECT_TRUE(failsWith(net.createSession(options), ErrorCode::kBadOption));
  }
}

TEST(Session, ASeedMakesRandomOperatorsRepeat) {
  TestModel model;
  const ValueId input = model.input(kFloat32, {64});
  model.output(model.add("RandomUniformLike", {input}));
  model.output(model.add("RandomUniformLike", {input}));
  const auto draw = [&](std::optional<uint64_t> seed) {
    return model.run({randomTensor({64}, 1)}, {.threads = 1, .seed = seed});
  };
  EXPECT_EQ(draw(1), draw(1));
  EXPECT_NE(draw(1)[0], draw(1)[1]);
  EXPECT_NE(draw(1), draw(2));
  EXPECT_NE(draw(std::nullopt), draw(std::nullopt));
}

TEST(Session, ObjectsCanBeDestroyedInAnyOrder) {
  TestModel model;
  buildSequenceModel(model);
  const Constant input = randomTensor({5, 16}, 1);
  const std::vector<Constant> expected = model.run({input});
  std::array order = {0, 1, 2, 3};
  do {
    std::optional<Interpreter> net = model.load();
    Runtime runtime = check(Runtime::create({.threads = 2}));
    SharedArena arena = check(SharedArena::create(runtime));
    std::optional<Session> other = check(net->createSession({.runtime = runtime, .arena = arena}));
    Session session = check(net->createSession({.runtime = runtime, .arena = arena}));
    run(*other, {input});
    const std::array<std::function<void()>, 4> destroy = {
        [&] { net.reset(); }, [&] { runtime = {}; }, [&] { arena = {}; }, [&] { other.reset(); }};
    for (const int object : order) {
      destroy[object]();
      ASSERT_EQ(run(session, {input}), expected);
    }
  } while (std::next_permutation(order.begin(), order.end()));
}

}  // namespace
}  // namespace linnet::test
