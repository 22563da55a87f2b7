#pragma once

#include <linnet/session.h>
#include <linnet/session_options.h>
#include <linnet/status.h>
#include <linnet/text/language_model.h>
#include <linnet/text/sampler.h>
#include <linnet/text/tokenizer.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace linnet::text {

/// Later releases add fields at the end, so set them by name.
struct GeneratorOptions {
  /// The generator adds the KV caches to `state`, and the scores to `lastTokenOutputs`.
  SessionOptions session{};

  /// A prompt is read this many tokens at a time, so that activations do not grow with it.
  /// 0 stands for 256, or for 128 if the weights are under 128 MB and the prompt under 1,024
  /// tokens.
  std::int64_t chunkSize = 0;

  /// The tokens that the caches have room for at first.
  std::int64_t initialCapacity = 512;

  /// Before a prompt is read, room is made for it and for up to this many tokens of its answer.
  /// Beyond that the caches grow by an eighth, or by 128 tokens, as they fill.
  std::int64_t reservedAnswer = 256;
};

/// Later releases add fields at the end, so set them by name.
struct GenerateOptions {
  /// 0 means as many as the context holds.
  std::int64_t maxTokens = 0;

  SamplingOptions sampling{};

  /// These end the text, as the model's own end tokens do.
  std::vector<Token> stopTokens{};

  /// Goes on after an end token.
  bool ignoreEnd = false;
};

/// One new token. Its views are valid only during the callback.
struct Step {
  Token token = 0;
  std::string_view text;          ///< Whole characters; empty for a special token.
  std::span<const float> scores;  ///< What it was chosen from, as the model gave them.
};

/// Returns false to stop.
using StepCallback = std::function<bool(const Step&)>;

enum class StopReason { kEndToken, kMaxTokens, kContextFull, kCancelled };

struct Generation {
  std::vector<Token> tokens;  ///< The new ones, with the end token if one came.
  std::string text;           ///< The texts of the steps, joined.
  StopReason reason = StopReason::kCancelled;
  std::size_t promptTokens = 0;
  std::size_t reusedTokens = 0;  ///< Those of the prompt that were in the cache already.
  double promptMs = 0;           ///< Up to the first scores.
  double decodeMs = 0;           ///< All the rest, with sampling and callbacks.
};

/// Continues prompts. It keeps its KV cache from one to the next, and reads only what follows their
/// common prefix. It still works after any error. Only `cancel` may be called while another thread,
/// or its own callback, uses it.
class Generator {
 public:
  /// Plans a step and packs the weights.
  static Result<Generator> create(LanguageModel model,
                                  const GeneratorOptions& options = {}) noexcept;

  /// LanguageModel::open, and then `create`.
  static Result<Generator> open(const std::string& path,
                                const GeneratorOptions& options = {}) noexcept;

  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  /// A prompt that is empty, or longer than the context, is refused. A cancelled generation is no
  /// error, and gives the tokens so far.
  Result<Generation> generate(std::span<const Token> prompt, const GenerateOptions& options = {},
                              const StepCallback& onStep = {}) noexcept;

  /// Encodes the prompt first, as raw text in which special tokens count.
  Result<Generation> generate(std::string_view prompt, const GenerateOptions& options = {},
                              const StepCallback& onStep = {}) noexcept;

  /// Ends the generation in progress, if there is one. A signal handler may call it.
  void cancel() noexcept;

  /// Empties the cache.
  Status reset() noexcept;

  /// These two require a generator that has not been moved from.
  const LanguageModel& model() const noexcept;
  const Session& session() const noexcept;

 private:
  class State;
  explicit Generator(std::unique_ptr<State> state) noexcept;
  std::unique_ptr<State> state_;
};

}  // namespace linnet::text
