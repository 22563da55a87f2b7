#include <gmock/gmock.h>

#include "ops/composite.h"
#include "ops/microsoft/attention_operators.h"
#include "support/decoder_pair.h"
#include "support/sample_decoder.h"
#include "support/sample_models.h"

namespace linnet::test {
namespace {

using Form = SampleDecoder::Form;

/// Gives the sum of its inputs so far, and holds that as [2, batch].
class RunningSum : public testing::Test {
 protected:
  RunningSum() {
    const ValueId samples = model_.input(kFloat32, {-1, 1});
    const ValueId sum =
        model_.add("Add", {model_.input(kFloat32, {2, -1}), model_.transpose(samples, {1, 0})});
    model_.output(model_.add("Gather", {sum, model_.scalar(kInt64, 0)}));
    model_.output(sum);
  }

  Result<Session> open(std::vector<StatePair> state = {{"input_1", "output_1"}}) {
    return model_.load().createSession({.threads = 1, .state = std::move(state)});
  }

  static Constant feed(Session& session, const std::vector<float>& samples) {
    check(session.setInput(0, {samples, {std::ssize(samples), 1}}));
    check(session.run());
    return copyOf(check(session.output(0)));
  }

  TestModel model_;
};

TEST_F(RunningSum, StartsAsZerosAtTheBatchSizeAndIsReset) {
  Session session = check(open());
  EXPECT_EQ(feed(session, {1, 2, 3}), floats({3}, {1, 2, 3}));
  session.releaseMemory();
  EXPECT_EQ(feed(session, {10, 20, 30}), floats({3}, {11, 22, 33}));
  EXPECT_EQ(copyOf(check(session.copyState("input_1"))), floats({2, 3}, {11, 22, 33, 11, 22, 33}));
  EXPECT_EQ(session.cacheLength(), 0);
  check(session.resetState());
  EXPECT_EQ(feed(session, {5}), floats({1}, {5}));
}

TEST_F(RunningSum, SurvivesTheExchangeOfLargeBuffers) {
  Session session = check(open());
  for (int step = 1; step < 6; ++step) {
    EXPECT_EQ(feed(session, std::vector(3000, 1.0F)),
              floats({3000}, std::vector(3000, static_cast<float>(step))));
  }
}

TEST_F(RunningSum, TakesAGivenValueAndKeepsItThroughFailures) {
  Session session = check(open());
  check(session.setInput("input_1", viewOf(floats({2, 2}, {7, 8, 0, 0}))));
  EXPECT_THAT(refusal([&] { feed(session, {1, 2, 3}); }), testing::HasSubstr("broadcast"));
  check(session.setInput(0, viewOf(floats({2, 1}, {1, 1}))));
  EXPECT_TRUE(failsWith(session.run({.after = [](const OperatorEvent&) { return false; }}),
                        ErrorCode::kCancelled));
  EXPECT_EQ(feed(session, {1, 1}), floats({2}, {8, 9}));
}

TEST_F(RunningSum, RefusesWhatCannotBeState) {
  EXPECT_TRUE(failsWith(open({{"memory", "output_1"}}), ErrorCode::kBadOption, {"'memory'"}));
  EXPECT_TRUE(failsWith(open({{"input_1", "output_0"}}), ErrorCode::kBadOption, {"cannot follow"}));
  EXPECT_TRUE(failsWith(open({{"input_1", "output_1"}, {"input_1", "output_1"}}),
                        ErrorCode::kBadOption, {"twice"}));
  Session session = check(open());
  feed(session, {1});
  std::vector<float> memory(2);
  EXPECT_TRUE(failsWith(session.output(1), ErrorCode::kBadInput, {"copyState"}));
  EXPECT_TRUE(failsWith(session.bindInput(1, {memory, {2, 1}}), ErrorCode::kBadInput, {"state"}));
  EXPECT_TRUE(failsWith(session.bindOutput(1, {memory, {2, 1}}), ErrorCode::kBadInput, {"state"}));
  EXPECT_TRUE(failsWith(session.copyState("input_0"), ErrorCode::kBadInput, {"not part"}));
  EXPECT_TRUE(failsWith(session.truncateCache(1), ErrorCode::kBadOption));
}

/// Takes a step, and says whether that wrote the caches in place.
bool writesInPlace(DecoderPair& decoder) {
  const auto inputs = decoder.inputs(1);
  decoder.runHeld(inputs);
  EXPECT_TRUE(decoder.follow(inputs));
  check(decoder.held().truncateCache(decoder.held().cacheLength() - 1));
  const Profile profile = check(decoder.held().profile());
  return std::ranges::count(profile.operators, "WriteToCache", &OperatorProfile::op) == 4;
}

void expectSameCaches(DecoderPair& decoder, double tolerance = 1e-4) {
  for (size_t pair = 0; pair < decoder.pairs().size(); ++pair) {
    EXPECT_TRUE(matches(copyOf(check(decoder.held().copyState(decoder.pairs()[pair].input))),
                        decoder.cache(pair), tolerance));
  }
}

void takeVariedSteps(DecoderPair& decoder, double tolerance = 1e-4) {
  for (const int64_t tokens : {5, 1, 1, 57, 1, 1, 3, 200, 1, 2}) {
    ASSERT_TRUE(decoder.step(tokens, tolerance));
  }
  EXPECT_EQ(decoder.held().cacheLength(), 272);
  decoder.truncate(40);
  ASSERT_TRUE(decoder.step(1, tolerance));
  expectSameCaches(decoder, tolerance);
}

class Caches : public testing::TestWithParam<Form> {};

TEST_P(Caches, GrowAndAreCutInPlace) {
  DecoderPair decoder(SampleDecoder(GetParam()).load(), {.threads = 2}, 2, 3);
  takeVariedSteps(decoder);
  EXPECT_TRUE(writesInPlace(decoder));
}

TEST_P(Caches, AreKeptInHalves) {
  for (const int64_t size : {6, 16}) {
    const Interpreter model = SampleDecoder(GetParam(), size).load();
    DecoderPair decoder(model, {.threads = 1, .precision = Precision::kFp16});
    DecoderPair full(model, {.threads = 1});
    for (const int64_t tokens : {300, 1}) {
      EXPECT_TRUE(decoder.step(tokens, 2e-2));
      EXPECT_TRUE(full.step(tokens));
    }
    expectSameCaches(decoder, 2e-2);
    EXPECT_LT(decoder.held().memory().separate, full.held().memory().separate * 6 / 10);
  }
}

TEST_P(Caches, GiveTheSameBitsAtAnyCapacityAndOnAnyThreads) {
  const Interpreter model = SampleDecoder(GetParam()).load();
  DecoderPair first(model, {.threads = 1});
  DecoderPair second(model, {.threads = 3});
  check(second.held().reserveCache(5000));
  for (const int64_t tokens : {9, 1, 600, 1, 2}) {
    ASSERT_TRUE(first.step(tokens) && second.step(tokens));
    EXPECT_EQ(copyOf(check(first.held().output(0))), copyOf(check(second.held().output(0))));
  }
}

INSTANTIATE_TEST_SUITE_P(EveryForm, Caches,
                         testing::Values(Form::kGroupQuery, Form::kMultiHead, Form::kAttention,
                                         Form::kPlainOperators, Form::kMergedHeads));

TEST(Cache, IsCopiedWhereNothingIsFused) {
  DecoderPair decoder(SampleDecoder(Form::kPlainOperators).load(),
                      {.threads = 1, .optimize = false}, 2, 3);
  takeVariedSteps(decoder);
  EXPECT_FALSE(writesInPlace(decoder));
}

TEST(Cache, IsInPlaceAfterTheOpeningBranchOfAMergedDecoder) {
  // The opening branch hides the padding alone, which tells the two apart.
  const auto padding = [](SampleDecoder& model, ValueId mask) {
    return model.add("Unsqueeze", {model.cast(mask, kBool), model.integers({1, 2})});
  };
  const Graph later = SampleDecoder(Form::kAttention).graph();
  const Graph opening = SampleDecoder(Form::kAttention, 16, padding).graph();
  TestModel merged;
  Graph& graph = merged.graph();
  graph.inputs.push_back(graph.addValue({{kBool, SymbolicShape{1}}, "use_cache_branch"}));
  for (const ValueId id : later.inputs) {
    graph.inputs.push_back(graph.addValue(later.values[id]));
  }
  graph.outputs = merged.addWithOutputs(5, "If", graph.inputs,
                                        {{"else_branch", std::make_shared<const Graph>(opening)},
                                         {"outer_inputs", std::ssize(later.inputs)},
                                         {"then_branch", std::make_shared<const Graph>(later)}});
  graph.outputNames = later.outputNames;
  DecoderPair decoder(merged.load(), {.threads = 1}, 2, 3);
  takeVariedSteps(decoder);
  EXPECT_TRUE(writesInPlace(decoder));
  decoder.truncate(0);
  EXPECT_TRUE(decoder.step(4) && decoder.step(1));
}

TEST(Cache, OfASlidingWindowStartsAtItsSizeAndCannotBeCut) {
  SampleDecoder model(Form::kGroupQuery);
  std::vector<Node>& nodes = model.graph().nodes;
  const auto local =
      std::ranges::find(nodes.rbegin(), nodes.rend(), kGroupQueryAttention, &Node::op);
  local->attributes.set("local_window_size", int64_t{8});
  const Interpreter growing = model.load();
  local->attributes.set("sliding_window_cache", int64_t{1});
  const Interpreter windowed = model.load();
  Session session =
      check(windowed.createSession({.threads = 1, .state = check(windowed.cachePairs())}));
  DecoderPair decoder(growing, {.threads = 1});
  for (const int64_t tokens : {3, 1, 20, 1, 1}) {
    for (const auto& [name, value] : decoder.inputs(tokens)) {
      check(session.setInput(name, viewOf(value)));
    }
    check(session.run());
    ASSERT_TRUE(decoder.step(tokens));
    EXPECT_TRUE(
        matches(copyOf(check(session.output(0))), copyOf(check(decoder.held().output(0))), 1e-4));
  }
  EXPECT_TRUE(failsWith(session.truncateCache(5), ErrorCode::kUnsupported, {"reset but not cut"}));
}

TEST(Cache, StartsFromAGivenPastAndAtAnotherBatchSize) {
  const Interpreter model = SampleDecoder(Form::kAttention).load();
  DecoderPair decoder(model, {.threads = 1}, 2);
  ASSERT_TRUE(decoder.step(70));
  check(decoder.held().resetState());
  DecoderPair single(model, {.threads = 1});
  decoder.runHeld(single.inputs(3));
  EXPECT_EQ(decoder.held().cacheLength(), 3);

  check(decoder.held().setInput(decoder.pairs()[0].input, viewOf(decoder.cache(0))));
  EXPECT_THAT(refusal([&] { decoder.runHeld(decoder.inputs(1)); }),
              testing::HasSubstr("'past_key_values.0.value' has the shape [1, 2, 3, 16]"));
  for (size_t pair = 0; pair < decoder.pairs().size(); ++pair) {
    check(decoder.held().setInput(decoder.pairs()[pair].input, viewOf(decoder.cache(pair))));
  }
  EXPECT_TRUE(decoder.step(2));
}

TEST(Cache, StaysAsItWasAfterARefusedOrCancelledRun) {
  DecoderPair decoder(SampleDecoder(Form::kPlainOperators).load(), {.threads = 1});
  const auto first = decoder.inputs(60);
  ASSERT_TRUE(decoder.step(60));
  EXPECT_THAT(refusal([&] { decoder.runHeld(first); }),
              testing::HasSubstr("'attention_mask' has the shape [1, 60]; expected [1, 120]"));
  for (const auto& [name, value] : decoder.inputs(30)) {
    check(decoder.held().setInput(name, viewOf(value)));
  }
  const Callbacks stop{
      .after = [](const OperatorEvent& run) { return run.op != "FusedAttention"; }};
  EXPECT_TRUE(failsWith(decoder.held().run(stop), ErrorCode::kCancelled));
  EXPECT_FALSE(decoder.held().reserveCache(INT64_MAX));
  EXPECT_EQ(decoder.held().cacheLength(), 60);
  EXPECT_TRUE(decoder.step(1));
}

TEST(Cache, FillsTheMemoryLimitBeforeItIsRefused) {
  const Interpreter model = SampleDecoder(Form::kGroupQuery).load();
  Session unlimited =
      check(model.createSession({.threads = 1, .state = check(model.cachePairs())}));
  std::vector<Shape> shapes{{1, 1}, {1, 100}};
  shapes.resize(6, {1, 2, 99, 16});
  const MemoryPlan plan = check(unlimited.planMemory(shapes));
  DecoderPair decoder(model,
                      {.threads = 1, .memoryLimit = plan.weights + plan.arena + plan.separate});
  for (int step = 0; step < 100; ++step) {
    ASSERT_TRUE(decoder.step(1));
  }
  EXPECT_THAT(refusal([&] { decoder.runHeld(decoder.inputs(1)); }),
              testing::HasSubstr("memory limit"));
  decoder.truncate(50);
  EXPECT_TRUE(decoder.step(1));
}

TEST(Cache, GrowsByLittleWhenItIsReserved) {
  DecoderPair decoder(SampleDecoder(Form::kGroupQuery).load(), {.threads = 1});
  const auto bytesWith = [&](int64_t length) {
    check(decoder.held().reserveCache(length));
    EXPECT_TRUE(decoder.step(1));
    return decoder.held().memory().separate;
  };
  const size_t before = bytesWith(4000);
  EXPECT_THAT(bytesWith(4001),
              testing::AllOf(testing::Gt(before * 11 / 10), testing::Lt(before * 12 / 10)));
}

TEST(Cache, StartsAtAMultipleOfTheBatchIfHeadsShareThatAxis) {
  TestModel model;
  const ValueId rows = model.input(kFloat32, {-1, -1, 6});
  const ValueId matrices = model.add("Mul", {sizeAlong(model, rows, 0), model.integers({3})});
  const ValueId shape =
      addAlongAxis(model, "Concat", {matrices, sizeAlong(model, rows, 1), model.integers({2})}, 0);
  const ValueId fresh = model.add("Reshape", {rows, shape});
  model.output(addAlongAxis(model, "Concat", {model.input(kFloat32, {-1, -1, 2}), fresh}, 1));
  Session session = check(model.load().createSession({.state = {{"input_1", "output_0"}}}));
  check(session.setInput(0, viewOf(randomTensor({2, 4, 6}, 1))));
  check(session.run());
  check(session.run());
  EXPECT_EQ(check(session.copyState("input_1")).shape(), Shape({6, 8, 2}));
}

TEST(Cache, IsCopiedIfAReshapeMixesItsTokensAndHeads) {
  TestModel model;
  const ValueId fresh = model.input(kFloat16, {-1, -1, 16});
  model.graph().values[fresh].name = "inputs_embeds";
  const ValueId heads = model.transpose(addReshape(model, fresh, {0, 0, 2, 8}), {0, 2, 1, 3});
  const ValueId cache =
      addAlongAxis(model, "Concat", {model.input(kFloat16, {-1, 2, -1, 8}), heads}, 2);
  const ValueId shape = addAlongAxis(
      model, "Concat",
      {sizeAlong(model, cache, 0), sizeAlong(model, cache, 2), model.integers({2, 8})}, 0);
  const ValueId mixed = model.cast(model.add("Reshape", {cache, shape}), kFloat32);
  const ValueId scores =
      model.add("MatMul", {model.cast(heads, kFloat32), model.transpose(mixed, {0, 2, 3, 1})});
  model.output(
      model.add("MatMul", {model.add("Softmax", {scores}), model.transpose(mixed, {0, 2, 1, 3})}));
  model.output(cache);
  const Constant tokens =
      runOperator("Cast", {randomTensor({1, 3, 16}, 1)}, {{"to", static_cast<int64_t>(kFloat16)}});
  Session session = check(model.load().createSession({.state = {{"input_1", "output_1"}}}));
  check(session.setInput(0, viewOf(tokens)));
  check(session.run());
  EXPECT_TRUE(matches(copyOf(check(session.output(0))),
                      model.run({tokens, tensor(kFloat16, {1, 2, 0, 8}, {})})[0]));
}

TEST(Cache, ComputesOnlyTheLastTokenOfAnOutput) {
  const Interpreter model = SampleDecoder(Form::kGroupQuery).load();
  DecoderPair whole(model, {.threads = 1});
  DecoderPair last(model, {.threads = 1, .lastTokenOutputs = {"logits"}});
  ASSERT_TRUE(whole.step(6) && last.step(6));
  EXPECT_TRUE(
      matches(copyOf(check(last.held().output(0))),
              runOperator("Gather", {copyOf(check(whole.held().output(0))), int64s({1}, {5})},
                          {{"axis", int64_t{1}}})));
  EXPECT_TRUE(failsWith(model.createSession({.lastTokenOutputs = {"scores"}}),
                        ErrorCode::kBadOption, {"'scores'"}));
}

/// Expects right results with a mask that also hides the future, and says if they came in place.
bool runsInPlaceWith(const SampleDecoder::Masking& masking) {
  const auto causal = [&](SampleDecoder& model, ValueId mask) {
    const ValueId past = model.add("LessOrEqual", {model.keyPositions(), model.queryPositions()});
    return model.add("And", {past, masking(model, mask)});
  };
  DecoderPair decoder(SampleDecoder(Form::kAttention, 16, causal).load(), {.threads = 1}, 3, 2);
  takeVariedSteps(decoder);
  return writesInPlace(decoder);
}

ValueId rowsOfBatch(SampleDecoder& model, ValueId mask) {
  const ValueId rows =
      model.add("Range", {model.scalar(kInt64, 0), model.sizeOf(mask, 0), model.scalar(kInt64, 1)});
  return model.add("Unsqueeze", {rows, model.integers({1, 2, 3})});
}

TEST(PaddedLengths, FollowTheMasksThatExportersWrite) {
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId mask) {
    const ValueId starts = model.add("Mul", {rowsOfBatch(model, mask), model.sizeOf(mask, 1)});
    return model.add("Gather", {addReshape(model, model.cast(mask, kBool), {-1}),
                                model.add("Add", {starts, model.keyPositions()})});
  }));
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId) {
    const ValueId distance = model.add("Sub", {model.queryPositions(), model.keyPositions()});
    return model.add("Less", {distance, model.scalar(kInt64, 8)});
  }));
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId mask) {
    const ValueId counts = model.add("CumSum", {mask, model.scalar(kInt64, 1)});
    const ValueId half = model.add("Div", {model.total(), model.scalar(kInt64, 2)});
    return model.add("Unsqueeze", {model.add("Less", {counts, half}), model.integers({1, 2})});
  }));
}

TEST(PaddedLengths, FollowAnAssignmentToASliceAndALookupByDistance) {
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId mask) {
    const ValueId sizes = model.add("Shape", {mask});
    const auto column = [&](ValueId positions, int64_t rows, int64_t columns) {
      const ValueId grid =
          model.add("Expand", {addReshape(model, positions, {rows, columns}), sizes});
      return model.add("Unsqueeze", {grid, model.integers({2})});
    };
    const ValueId indices = addAlongAxis(
        model, "Concat",
        {column(rowsOfBatch(model, mask), -1, 1), column(model.keyPositions(), 1, -1)}, 2);
    const ValueId zeros = model.add("Sub", {mask, mask});
    const ValueId copy = model.add("ScatterND", {zeros, indices, mask});
    return model.add("Unsqueeze", {model.cast(copy, kBool), model.integers({1, 2})});
  }));
  // The caches outgrow this table, though the sequence does not.
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId) {
    const ValueId distances = model.add("Sub", {model.queryPositions(), model.keyPositions()});
    const ValueId table = model.constant(randomTensor({272}, 1, -1, 3));
    return model.add("Greater",
                     {model.add("Gather", {table, distances}), model.scalar(kFloat32, 0)});
  }));
}

TEST(PaddedLengths, FollowAValueThatMovesOnlyForOneNewToken) {
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId) {
    const ValueId one = model.scalar(kInt64, 1);
    const ValueId isStep = model.add("Equal", {model.newTokens(), one});
    const ValueId first = model.add(
        "Where", {isStep, model.add("Sub", {model.total(), model.scalar(kInt64, 3)}), one});
    return model.add("GreaterOrEqual", {model.keyPositions(), first});
  }));
}

ValueId asList(SampleDecoder& model, ValueId scalar) {
  return addReshape(model, scalar, {1});
}

ValueId pastByDifference(SampleDecoder& model) {
  return asList(model, model.add("Sub", {model.total(), model.newTokens()}));
}

/// Three in four are true, as are the first and the last of each row, and the diagonal.
ValueId maskTable(SampleDecoder& model, int64_t rows, int64_t columns) {
  std::vector<double> entries;
  for (int64_t index = 0; index < rows * columns; ++index) {
    const int64_t column = index % columns;
    entries.push_back(column == 0 || column == columns - 1 || column == index / columns ||
                              index * index % 13 > 2
                          ? 1
                          : 0);
  }
  return model.constant(tensor(kBool, {rows, columns}, entries));
}

/// As in GPT-Neo, with a table that the caches would outgrow.
ValueId cutFromSquare(SampleDecoder& model, ValueId /*mask*/) {
  const ValueId total = asList(model, model.total());
  const ValueId rows =
      sliceAlong(model, maskTable(model, 272, 272), 0, pastByDifference(model), total);
  return sliceAlong(model, rows, 1, model.integers({0}), total);
}

TEST(PaddedLengths, FollowCutsFromATable) {
  EXPECT_TRUE(runsInPlaceWith(cutFromSquare));
  // As MPT cuts its bias.
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId) {
    const ValueId start = model.add("Sub", {model.integers({280}), model.total()});
    return sliceAlong(model, maskTable(model, 1, 280), 1, start, model.integers({INT64_MAX}));
  }));
}

TEST(PaddedLengths, FollowOnlyCutsThatFitForAnyNumberOfNewTokens) {
  using Bounds = std::function<std::pair<ValueId, ValueId>(SampleDecoder&)>;
  const auto cutsInPlace = [](const Bounds& bounds) {
    return runsInPlaceWith([&](SampleDecoder& model, ValueId) {
      const auto [start, end] = bounds(model);
      const ValueId table = addRange(model, model.integers({0}), model.integers({272}));
      const ValueId cut = sliceAlong(model, table, 0, asList(model, start), asList(model, end));
      const ValueId count = model.add("Mod", {sizeAlong(model, cut, 0), model.integers({5})});
      return model.add("Or", {model.add("Less", {model.keyPositions(), count}),
                              model.add("Equal", {model.keyPositions(), model.queryPositions()})});
    });
  };
  // The last step of this one is clamped.
  EXPECT_TRUE(cutsInPlace([](SampleDecoder& model) {
    return std::pair(model.integers({0}),
                     model.add("Add", {pastByDifference(model), model.integers({4})}));
  }));
  EXPECT_FALSE(cutsInPlace([](SampleDecoder& model) {
    return std::pair(model.total(), model.add("Add", {model.total(), model.newTokens()}));
  }));
  EXPECT_FALSE(cutsInPlace(
      [](SampleDecoder& model) { return std::pair(model.integers({7}), model.total()); }));
}

TEST(PaddedLengths, EndWhereATableDoes) {
  DecoderPair decoder(SampleDecoder(Form::kAttention, 16, cutFromSquare).load(), {.threads = 1});
  check(decoder.held().reserveCache(1000));
  ASSERT_TRUE(decoder.step(271) && decoder.step(1));
  for (const auto& [name, value] : decoder.inputs(2)) {
    check(decoder.held().setInput(name, viewOf(value)));
  }
  EXPECT_TRUE(failsWith(decoder.held().run(), ErrorCode::kBadInput, {"274"}));
  decoder.truncate(100);
  EXPECT_TRUE(decoder.step(1));
  expectSameCaches(decoder);
}

TEST(PaddedLengths, FollowAMaskThatIsJoinedToThatOfThePast) {
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId) {
    const ValueId ofPast = model.add("Expand", {model.scalar(kBool, 1), pastByDifference(model)});
    const ValueId fresh = addRange(model, model.integers({0}), model.newTokens());
    const ValueId isEven = model.add(
        "Equal", {model.add("Mod", {fresh, model.scalar(kInt64, 2)}), model.scalar(kInt64, 0)});
    return addAlongAxis(model, "Concat", {ofPast, isEven}, 0);
  }));
}

TEST(PaddedLengths, CountANegativeIndexFromTheRealEnd) {
  EXPECT_TRUE(runsInPlaceWith([](SampleDecoder& model, ValueId) {
    const ValueId keys = model.keyPositions();
    return model.add("GreaterOrEqual",
                     {keys, addAlongAxis(model, "Gather", {keys, model.integers({-5})}, 3)});
  }));
}

TEST(PaddedLengths, RefuseAnIndexThatOnlyThePaddingHas) {
  const auto ninth = [](SampleDecoder& model, ValueId mask) {
    const ValueId column = addAlongAxis(model, "Gather", {mask, model.integers({8})}, 1);
    return model.add("Unsqueeze", {model.cast(column, kBool), model.integers({1, 2})});
  };
  DecoderPair decoder(SampleDecoder(Form::kAttention, 16, ninth).load(), {.threads = 1});
  for (const auto& [name, value] : decoder.inputs(8)) {
    check(decoder.held().setInput(name, viewOf(value)));
  }
  EXPECT_TRUE(failsWith(decoder.held().run(), ErrorCode::kBadInput, {"index"}));
  EXPECT_TRUE(decoder.step(9));
  EXPECT_TRUE(writesInPlace(decoder));
}

TEST(PaddedLengths, AreGivenUpWhereThePaddingWouldShow) {
  const auto below = [](SampleDecoder& model, ValueId keys, ValueId bound) {
    return model.add("Less", {model.add("Unsqueeze", {keys, model.integers({1, 2})}), bound});
  };
  EXPECT_FALSE(runsInPlaceWith([&](SampleDecoder& model, ValueId mask) {
    const ValueId ones = model.add("Add", {mask, model.scalar(kInt64, 1)});
    const ValueId counts =
        model.add("CumSum", {ones, model.scalar(kInt64, 1)}, {{"reverse", int64_t{1}}});
    return below(model, counts, model.scalar(kInt64, 20));
  }));
  EXPECT_FALSE(runsInPlaceWith([](SampleDecoder& model, ValueId) {
    const ValueId mean = model.add("ReduceMean", {model.keyPositions()});
    return model.add("GreaterOrEqual", {model.keyPositions(), mean});
  }));
  EXPECT_FALSE(runsInPlaceWith([](SampleDecoder& model, ValueId mask) {
    const ValueId mixed = model.transpose(
        model.add("Reshape", {mask, model.add("Shape", {model.transpose(mask, {1, 0})})}), {1, 0});
    return model.add("Unsqueeze", {model.cast(mixed, kBool), model.integers({1, 2})});
  }));
}

}  // namespace
}  // namespace linnet::test
