#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "core/allocation/heap_meter.h"
#include "formats/gguf_builder.h"
#include "ops/composite.h"
#include "sample_tokenizer.h"
#include "support/sample_models.h"

namespace linnet::test {
namespace {

using text::GenerateOptions;
using text::Generation;
using text::Generator;
using text::Step;
using text::StopReason;
using Tokens = std::vector<text::Token>;

constexpr int64_t kContext = 200;

text::LanguageModel sampleModel() {
  GgufFile file("llama", 32);
  file.tensors["token_embd.weight"] = ggufMatrix(kSampleSize, 32);
  return {.decoder = loadBytes(file.bytes()),
          .tokenizer = check(text::Tokenizer::fromMetadata(sampleKeys())),
          .contextLength = kContext};
}

Generator generatorOf(const text::LanguageModel& model, text::GeneratorOptions options = {}) {
  options.session.threads = 2;
  return check(Generator::create(model, options));
}

/// So hot that the tokens vary, and seeded.
GenerateOptions upTo(int64_t count) {
  return {.maxTokens = count, .sampling = {.temperature = 4, .topK = 0, .seed = 3}};
}

Tokens promptOf(size_t length) {
  Tokens prompt(length);
  std::iota(prompt.begin(), prompt.end(), 10);
  return prompt;
}

/// The scores after these tokens, from one run of a session that holds no state.
std::vector<float> plainScores(const Interpreter& decoder, const Tokens& tokens) {
  const Constant past = floats({1, 1, 0, 16}, {});
  Session session = check(decoder.createSession({.threads = 1}));
  const Constant scores = run(
      session, {int64s({1, std::ssize(tokens)}, {tokens.begin(), tokens.end()}), past, past})[0];
  const std::span<const float> last = viewOf(scores).values<float>().last(kSampleSize);
  return {last.begin(), last.end()};
}

/// Generates, and holds the scores of each step to those of the whole text so far.
Generation generateChecked(Generator& generator, Tokens tokens, int64_t count) {
  const Tokens prompt = tokens;
  return check(generator.generate(prompt, upTo(count), [&](const Step& step) {
    // The scores reach about 10, and the cache rounds to 11 bits.
    EXPECT_THAT(std::vector(step.scores.begin(), step.scores.end()),
                testing::Pointwise(testing::FloatNear(0.1F),
                                   plainScores(generator.model().decoder, tokens)));
    tokens.push_back(step.token);
    return true;
  }));
}

TEST(Generator, GivesTheScoresOfTheWholeTextWhateverItsChunksAndCapacity) {
  for (const int64_t chunkSize : {1, 7, 256}) {
    Generator generator = generatorOf(
        sampleModel(), {.chunkSize = chunkSize, .initialCapacity = 1, .reservedAnswer = 0});
    const Generation generation = generateChecked(generator, promptOf(60), 8);
    EXPECT_EQ(generation.tokens.size(), 8);
    EXPECT_EQ(generation.reason, StopReason::kMaxTokens);
  }
}

TEST(Generator, ReadsOnlyWhatFollowsTheCommonPrefix) {
  Generator generator = generatorOf(sampleModel());
  Tokens prompt = promptOf(20);
  const Generation first = generateChecked(generator, prompt, 4);
  EXPECT_EQ(first.reusedTokens, 0);

  prompt.insert(prompt.end(), first.tokens.begin(), first.tokens.end());
  prompt.push_back(5);
  EXPECT_EQ(generateChecked(generator, prompt, 2).reusedTokens, 23);
  EXPECT_EQ(generateChecked(generator, prompt, 2).reusedTokens, 24);
  prompt[6] = 1;
  EXPECT_EQ(generateChecked(generator, prompt, 2).reusedTokens, 6);
  prompt[0] = 1;
  EXPECT_EQ(generateChecked(generator, prompt, 2).reusedTokens, 0);
  check(generator.reset());
  EXPECT_EQ(generator.session().cacheLength(), 0);
  EXPECT_EQ(generateChecked(generator, prompt, 2).reusedTokens, 0);
}

enum class Quirk { kNone, kRecurrent, kTrims, kBranches };

/// Its cache is [1, tokens], and each of its scores is the sum of one more than each token there.
/// `kBranches` doubles what it stores while the sequence is longer than 4.
text::LanguageModel summingModel(Quirk quirk) {
  TestModel model;
  const auto named = [&](const char* name, DataType type, const Dims& dims) {
    const ValueId id = model.input(type, dims);
    model.graph().values[id].name = name;
    return id;
  };
  ValueId fresh = model.cast(named("input_ids", kInt64, {1, -1}), kFloat32);
  const ValueId past = named("past_cache", kFloat32, {1, -1});
  model.graph().values[past].dimensionNames = {"", "past_length"};
  if (quirk == Quirk::kBranches) {
    const auto times = [](float factor) {
      return subgraph({kFloat32}, [=](GraphBuilder& body, const std::vector<ValueId>& inputs) {
        return std::vector{body.add("Mul", {inputs[0], body.scalar(kFloat32, factor)})};
      });
    };
    const ValueId total = model.add("Add", {sizeAlong(model, past, 1), sizeAlong(model, fresh, 1)});
    fresh = model.add(
        "If", {model.add("Greater", {total, model.scalar(kInt64, 4)}), fresh},
        {{"else_branch", times(1)}, {"outer_inputs", int64_t{1}}, {"then_branch", times(2)}});
  }
  const ValueId all = addAlongAxis(model, "Concat", {past, fresh}, 1);
  ValueId sum = model.add("ReduceSum", {model.add("Add", {all, model.scalar(kFloat32, 1)})});
  ValueId memory = kNoValue;
  if (quirk == Quirk::kRecurrent) {
    memory =
        model.add("Add", {named("past_sum", kFloat32, {1, 1}), model.add("ReduceSum", {fresh})});
    sum = model.add("Add", {sum, memory});
  }
  model.output(model.add("Expand", {sum, model.integers({1, kSampleSize})}));
  model.output(quirk == Quirk::kTrims
                   ? sliceAlong(model, all, 1, model.integers({-4}), model.integers({INT64_MAX}))
                   : all);
  model.graph().outputNames = {"logits", "present_cache"};
  if (memory != kNoValue) {
    model.output(memory);
    model.graph().outputNames.back() = "present_sum";
  }
  text::LanguageModel result = sampleModel();
  result.decoder = model.load();
  return result;
}

/// The first score, and how many tokens were reused.
std::pair<float, size_t> firstScore(Generator& generator, const Tokens& prompt) {
  float score = 0;
  const Generation generation = check(generator.generate(prompt, upTo(1), [&](const Step& step) {
    score = step.scores[0];
    return true;
  }));
  return {score, generation.reusedTokens};
}

TEST(Generator, GoesBackOnlyInAModelThatCan) {
  for (const auto& [quirk, score, reused] : {std::tuple<Quirk, float, size_t>(Quirk::kNone, 26, 4),
                                             {Quirk::kRecurrent, 47, 0},
                                             {Quirk::kTrims, 26, 0}}) {
    Generator generator = generatorOf(summingModel(quirk));
    firstScore(generator, {1, 2, 3, 4, 5, 6});
    EXPECT_EQ(firstScore(generator, {1, 2, 3, 4, 11}), std::pair(score, reused));
  }
}

TEST(Generator, ReadsAPromptWholeIfTheModelBranchesOnItsLength) {
  Generator generator = generatorOf(summingModel(Quirk::kBranches), {.chunkSize = 2});
  EXPECT_EQ(firstScore(generator, {1, 2, 3}).first, 9);
  EXPECT_EQ(firstScore(generator, {1, 2, 3, 4, 5}).first, 35);
}

TEST(Generator, RefusesToBeUsedFromItsOwnCallback) {
  Generator generator = generatorOf(sampleModel());
  check(generator.generate(promptOf(3), upTo(1), [&](const Step&) {
    EXPECT_TRUE(failsWith(generator.generate(promptOf(2), upTo(1)), ErrorCode::kBadOption));
    EXPECT_TRUE(failsWith(generator.reset(), ErrorCode::kBadOption, {"callback"}));
    return true;
  }));
  generateChecked(generator, promptOf(5), 2);
}

TEST(Generator, StreamsTheTextOfItsTokens) {
  Generator generator = generatorOf(sampleModel());
  std::string streamed;
  const Generation generation = check(generator.generate("a a", upTo(100), [&](const Step& step) {
    streamed += step.text;
    return true;
  }));
  EXPECT_EQ(generation.promptTokens, 3);
  EXPECT_EQ(generation.text, streamed);
  EXPECT_EQ(streamed,
            check(generator.model().tokenizer.decode(generation.tokens, {.continues = true})));
}

TEST(Generator, StopsAtAnEndTokenUnlessToldNotTo) {
  text::LanguageModel model = sampleModel();
  const Tokens free = check(generatorOf(model).generate(promptOf(3), upTo(9))).tokens;
  const Tokens ended(free.begin(), std::find(free.begin(), free.end(), free[4]) + 1);

  GenerateOptions options = upTo(9);
  options.stopTokens = {free[4]};
  EXPECT_EQ(check(generatorOf(model).generate(promptOf(3), options)).tokens, ended);

  model.endTokens = {free[4]};
  const Generation generation = check(generatorOf(model).generate(promptOf(3), upTo(9)));
  EXPECT_EQ(generation.tokens, ended);
  EXPECT_EQ(generation.reason, StopReason::kEndToken);

  options.ignoreEnd = true;
  EXPECT_EQ(check(generatorOf(model).generate(promptOf(3), options)).tokens, free);
}

TEST(Generator, StopsWhenTheContextIsFull) {
  Generator generator = generatorOf(sampleModel());
  for (const int64_t room : {0, 5}) {
    const Generation generation = check(generator.generate(promptOf(kContext - room), upTo(0)));
    EXPECT_EQ(generation.reason, StopReason::kContextFull);
    EXPECT_EQ(generation.tokens.size(), room + 1);
    EXPECT_EQ(generator.session().cacheLength(), kContext);
  }
}

TEST(Generator, RefusesBadPromptsAndOptionsAndThenStillWorks) {
  using enum ErrorCode;
  Generator generator = generatorOf(sampleModel());
  EXPECT_TRUE(isError(generator.generate(promptOf(kContext + 1)), kBadInput,
                      "has 201 tokens, and the model's context holds 200"));
  EXPECT_TRUE(isError(generator.generate(Tokens()), kBadInput, "no tokens"));
  EXPECT_TRUE(isError(generator.generate(Tokens{1, -1}), kBadInput, "token -1"));
  EXPECT_TRUE(isError(generator.generate(Tokens{kSampleSize}), kBadInput, "token 263"));
  EXPECT_TRUE(isError(generator.generate("a", {.maxTokens = -1}), kBadOption, "negative"));
  const auto throwing = [](const Step&) -> bool { throw std::runtime_error("mine"); };
  EXPECT_TRUE(isError(generator.generate("a", {}, throwing), kInternal, "mine"));
  generateChecked(generator, promptOf(4), 2);

  EXPECT_TRUE(isError(Generator::create(sampleModel(), {.chunkSize = -1}), kBadOption, "chunk"));
  EXPECT_TRUE(isError(Generator::open(LINNET_SOURCE_FOLDER "/examples/digits/digits.onnx"), kIo,
                      "no tokenizer.json beside it"));
}

TEST(Generator, IsCancelledByItsCallbackOrByAnotherThread) {
  Generator generator = generatorOf(sampleModel());
  for (const bool fromThread : {false, true}) {
    int steps = 0;
    const Generation generation = check(generator.generate(promptOf(5), upTo(0), [&](const Step&) {
      if (++steps == 3 && fromThread) {
        std::thread([&] { generator.cancel(); }).join();
      }
      return fromThread || steps < 3;
    }));
    EXPECT_EQ(generation.reason, StopReason::kCancelled);
    EXPECT_EQ(generation.tokens.size(), 3);
  }
  generator.cancel();  // With nothing in progress, this is forgotten.
  EXPECT_EQ(generateChecked(generator, promptOf(9), 2).tokens.size(), 2);
}

TEST(Generator, KeepsItsCacheRightWheneverItIsCancelled) {
  Generator generator = generatorOf(sampleModel(), {.chunkSize = 4});
  for (int round = 0; round < 10; ++round) {
    check(generator.reset());
    auto work = std::async(std::launch::async, [&] { return generator.generate(promptOf(150)); });
    while (work.wait_for(std::chrono::microseconds(100 * round)) != std::future_status::ready) {
      generator.cancel();
    }
    check(work.get());
    generateChecked(generator, promptOf(151), 1);
  }
}

TEST(Generator, AStepAllocatesNothing) {
  Generator generator = generatorOf(sampleModel(), {.initialCapacity = 130});
  std::vector<int64_t> counts;
  counts.reserve(100);
  check(generator.generate(promptOf(30), upTo(100), [&](const Step&) {
    counts.push_back(allocationCount());
    return true;
  }));
  ASSERT_EQ(counts.size(), 100);
  EXPECT_EQ(counts.back(), counts.front());
}

TEST(Chat, KeepsTheConversationAndItsCache) {
  Generator generator = generatorOf(sampleModel());
  text::Chat chat = check(text::Chat::create(generator, {.system = "a"}));
  EXPECT_EQ(chat.format().name(), "ChatML");
  EXPECT_EQ(chat.format().endOfTurn(), kClose);

  const Generation first = check(chat.reply("one", upTo(5)));
  EXPECT_TRUE(isError(chat.reply(std::string(kContext, 'b')), ErrorCode::kBadInput, "context"));
  ASSERT_EQ(chat.messages().size(), 2);
  EXPECT_EQ(chat.messages()[1].content, first.text);

  const Generation second = check(chat.reply("two", upTo(5)));
  EXPECT_GE(second.reusedTokens, first.promptTokens);
  EXPECT_EQ(second.promptTokens,
            check(chat.format().encode(std::span(chat.messages()).first(3))).size());
}

}  // namespace
}  // namespace linnet::test
