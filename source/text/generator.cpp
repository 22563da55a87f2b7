#include <linnet/text/generator.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <limits>
#include <optional>
#include <utility>

#include "base/boundary.h"
#include "text/decoder_session.h"

namespace linnet::text {
namespace {

using Clock = std::chrono::steady_clock;

/// Far beyond any memory, and low enough that lengths can be added.
constexpr int64_t kUnlimited = std::numeric_limits<int32_t>::max();

int64_t limitOf(int64_t lengthOrZero) {
  return lengthOrZero > 0 ? std::min(lengthOrZero, kUnlimited) : kUnlimited;
}

double millisecondsBetween(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double, std::milli>(end - start).count();
}

bool holds(const std::vector<Token>& tokens, Token token) {
  return std::find(tokens.begin(), tokens.end(), token) != tokens.end();
}

/// With LongRoPE, as in Phi-3, an If chooses how every token is rotated by how long the sequence
/// is. A prompt then means something else if it is read in parts. A merged decoder's If does no
/// harm.
bool branchesOnLength(const Interpreter& decoder) {
  const std::vector<OperatorCount>& operators = decoder.summary().operators;
  const auto branches = std::ranges::find(operators, "If", &OperatorCount::op);
  const auto merged = std::ranges::count(decoder.inputs(), "use_cache_branch", &TensorInfo::name);
  return branches != operators.end() && std::cmp_greater(branches->count, merged);
}

}  // namespace

class Generator::State {
 public:
  State(LanguageModel model, const GeneratorOptions& options)
      : model_(std::move(model)),
        context_(limitOf(model_.contextLength)),
        branches_(branchesOnLength(model_.decoder)),
        chunkSize_(branches_ ? kUnlimited : options.chunkSize),
        reservedAnswer_(options.reservedAnswer),
        decoder_(model_.decoder, options.session, std::min(options.initialCapacity, context_)) {}

  Generation generate(std::span<const Token> prompt, const GenerateOptions& options,
                      const StepCallback& onStep) {
    requireIdle();
    isBusy_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> busy(&isBusy_, [](bool* flag) { *flag = false; });
    const Clock::time_point start = Clock::now();
    cancelled_ = false;
    requireOption(options.maxTokens >= 0, "the most tokens to generate must not be negative");
    Sampler sampler = unwrap(Sampler::create(options.sampling));
    checkPrompt(prompt);

    Generation generation;
    generation.promptTokens = prompt.size();
    generation.reusedTokens = keepCommonPrefix(prompt);
    const int64_t answerRoom = std::min(limitOf(options.maxTokens), reservedAnswer_);
    decoder_.reserve(std::min(std::ssize(prompt) + answerRoom, context_));
    const bool prompted = read(prompt.subspan(generation.reusedTokens));
    const Clock::time_point firstScores = Clock::now();
    if (prompted) {
      // A token is 4 bytes of English on average.
      constexpr size_t kAmpleBytesPerToken = 16;
      generation.tokens.reserve(std::min(answerRoom, context_));
      generation.text.reserve(generation.tokens.capacity() * kAmpleBytesPerToken);
      generation.reason = answer(options, sampler, onStep, generation);
    }
    generation.promptMs = millisecondsBetween(start, firstScores);
    generation.decodeMs = millisecondsBetween(firstScores, Clock::now());
    return generation;
  }

  void cancel() {
    cancelled_ = true;
    decoder_.session().cancel();
  }

  void requireIdle() const {
    requireOption(!isBusy_, "a generator cannot be used from within its own callback");
  }

  const LanguageModel& model() const { return model_; }
  DecoderSession& decoder() { return decoder_; }

 private:
  void checkPrompt(std::span<const Token> prompt) const {
    if (prompt.empty()) {
      fail(ErrorCode::kBadInput, "the prompt has no tokens");
    }
    if (std::ssize(prompt) > context_) {
      fail(ErrorCode::kBadInput, "the prompt has ", prompt.size(),
           " tokens, and the model's context holds ", context_);
    }
    const int64_t count = limitOf(decoder_.scoreCount());
    for (const Token token : prompt) {
      if (token < 0 || token >= count) {
        fail(ErrorCode::kBadInput, "the prompt has the token ", token,
             ", which is outside the model's vocabulary");
      }
    }
  }

  /// The cache holds no scores, so the prompt's last token is always read again.
  size_t keepCommonPrefix(std::span<const Token> prompt) {
    const std::span<const Token> cached = decoder_.tokens();
    const size_t common =
        std::mismatch(cached.begin(), cached.end(), prompt.begin(), prompt.end() - 1).first -
        cached.begin();
    if (common < cached.size() || branches_) {
      decoder_.truncate(branches_ ? 0 : common);
    }
    return decoder_.tokens().size();
  }

  /// The longer chunk is 3% to 6% quicker, but its activations would be a clear part of the memory
  /// of a small model with a short cache.
  size_t chunkSizeFor(size_t length) const {
    const bool isSmall = model_.decoder.summary().weightBytes < (128 << 20) && length < 1024;
    return chunkSize_ > 0 ? chunkSize_ : isSmall ? 128 : 256;
  }

  /// Returns false if it is cancelled. The chunks that it has read by then stay in the cache.
  bool read(std::span<const Token> tokens) {
    const size_t chunkSize = chunkSizeFor(decoder_.tokens().size() + tokens.size());
    while (!tokens.empty()) {
      const size_t count = std::min(tokens.size(), chunkSize);
      if (cancelled_ || !decoder_.append(tokens.first(count))) {
        return false;
      }
      tokens = tokens.subspan(count);
    }
    return true;
  }

  /// Why there will be no token after the newest, if there will not.
  std::optional<StopReason> reasonToStop(const std::vector<Token>& tokens,
                                         const GenerateOptions& options) const {
    if (!options.ignoreEnd &&
        (holds(model_.endTokens, tokens.back()) || holds(options.stopTokens, tokens.back()))) {
      return StopReason::kEndToken;
    }
    if (std::ssize(tokens) == options.maxTokens) {
      return StopReason::kMaxTokens;
    }
    if (std::ssize(decoder_.tokens()) == context_) {
      return StopReason::kContextFull;
    }
    return std::nullopt;
  }

  StopReason answer(const GenerateOptions& options, Sampler& sampler, const StepCallback& onStep,
                    Generation& generation) {
    StreamDecoder stream = unwrap(StreamDecoder::create(model_.tokenizer, {.continues = true}));
    while (true) {
      const std::span<const float> scores = decoder_.scores();
      const Token token = unwrap(sampler.sample(scores, decoder_.tokens()));
      generation.tokens.push_back(token);
      const std::optional<StopReason> reason = reasonToStop(generation.tokens, options);
      const std::string_view piece = reason == StopReason::kEndToken
                                         ? stream.finish()
                                         : stream.push(token, reason.has_value());
      generation.text += piece;
      const bool wanted = !onStep || onStep({token, piece, scores});
      if (reason) {
        return *reason;
      }
      if (!wanted || !read({&token, 1})) {
        return StopReason::kCancelled;
      }
    }
  }

  LanguageModel model_;
  int64_t context_;
  bool branches_;
  int64_t chunkSize_;
  int64_t reservedAnswer_;
  DecoderSession decoder_;
  std::atomic<bool> cancelled_ = false;
  bool isBusy_ = false;
};

Generator::Generator(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

Result<Generator> Generator::create(LanguageModel model, const GeneratorOptions& options) noexcept {
  return guarded([&] {
    requireOption(options.chunkSize >= 0, "the chunk size must not be negative");
    requireOption(options.initialCapacity > 0, "the initial capacity must be at least 1");
    requireOption(options.reservedAnswer >= 0, "the reserved answer must not be negative");
    return Generator(std::make_unique<State>(std::move(model), options));
  });
}

Result<Generator> Generator::open(const std::string& path,
                                  const GeneratorOptions& options) noexcept {
  return guarded([&] { return unwrap(create(unwrap(LanguageModel::open(path)), options)); });
}

Result<Generation> Generator::generate(std::span<const Token> prompt,
                                       const GenerateOptions& options,
                                       const StepCallback& onStep) noexcept {
  return guarded([&] {
    requireOption(state_ != nullptr, "the generator has been moved from");
    return state_->generate(prompt, options, onStep);
  });
}

Result<Generation> Generator::generate(std::string_view prompt, const GenerateOptions& options,
                                       const StepCallback& onStep) noexcept {
  return guarded([&] {
    requireOption(state_ != nullptr, "the generator has been moved from");
    return state_->generate(unwrap(model().tokenizer.encode(prompt)), options, onStep);
  });
}

void Generator::cancel() noexcept {
  if (state_) {
    state_->cancel();
  }
}

Status Generator::reset() noexcept {
  return guarded([&] {
    requireOption(state_ != nullptr, "the generator has been moved from");
    state_->requireIdle();
    state_->decoder().truncate(0);
  });
}

const LanguageModel& Generator::model() const noexcept {
  return state_->model();
}

const Session& Generator::session() const noexcept {
  return state_->decoder().session();
}

}  // namespace linnet::text
