#pragma once

#include <linnet/status.h>
#include <linnet/text/tokenizer.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace linnet::text {

/// These apply in the order of transformers: the penalty, the temperature, top-k, top-p and min-p.
/// Later releases add fields at the end, so set them by name.
struct SamplingOptions {
  /// Divides the scores. With 0 the highest is taken, and of equal ones the first.
  float temperature = 0.7F;

  /// Keeps this many of the likeliest tokens; 0 keeps all.
  int topK = 40;

  /// Keeps the fewest of the likeliest tokens that hold this share of the probability.
  float topP = 1;

  /// Keeps the tokens that are at least this share as likely as the likeliest.
  float minP = 0;

  /// Divides the positive scores of recent tokens, and multiplies their negative ones.
  float repetitionPenalty = 1;

  /// How many tokens count as recent; 0 means all.
  std::size_t penaltyWindow = 64;

  /// With a seed, the same scores give the same tokens on every platform.
  std::optional<std::uint64_t> seed{};
};

/// Chooses the next token from a model's scores.
class Sampler {
 public:
  static Result<Sampler> create(const SamplingOptions& options = {}) noexcept;

  Sampler(Sampler&&) noexcept;
  Sampler& operator=(Sampler&&) noexcept;
  ~Sampler();

  /// `history` is the tokens so far, for the penalty. A NaN or minus infinity is never chosen. Only
  /// the first call with so many scores allocates.
  Result<Token> sample(std::span<const float> scores, std::span<const Token> history = {}) noexcept;

 private:
  class State;
  explicit Sampler(std::unique_ptr<State> state) noexcept;
  std::unique_ptr<State> state_;
};

}  // namespace linnet::text
