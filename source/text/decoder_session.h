#pragma once

#include <linnet/interpreter.h>
#include <linnet/session.h>
#include <linnet/tensor.h>
#include <linnet/text/tokenizer.h>

#include <cstdint>
#include <span>
#include <vector>

namespace linnet::text {

/// A session of a decoder that holds its KV caches, with the tokens that are in them. It gives the
/// decoder whichever inputs its exporter has left it with.
class DecoderSession {
 public:
  /// Makes room for `capacity` tokens, and plans and packs for a step of one.
  DecoderSession(const Interpreter& decoder, const SessionOptions& options, int64_t capacity);

  std::span<const Token> tokens() const { return tokens_; }

  /// How many scores a token has, or 0 if only a run will tell.
  int64_t scoreCount() const { return scoreCount_; }

  /// Up to this length, neither the caches nor anything here has to grow.
  void reserve(int64_t length);

  /// Keeps that many tokens, or none if the model cannot go back.
  void truncate(size_t length);

  /// Reads more tokens. Returns false, with nothing changed, if the run is cancelled.
  bool append(std::span<const Token> more);

  /// Those of the last token read, until the next call.
  std::span<const float> scores();

  Session& session() { return session_; }

 private:
  enum class Feed { kTokens, kMask, kPositions, kHasPast, kScoredTokens };

  struct Input {
    size_t index;
    Feed feed;
    size_t rank;
    DataType type;
  };

  DecoderSession(const Interpreter& decoder, const SessionOptions& completeOptions);

  static std::vector<Input> inputsOf(const Interpreter& decoder, const SessionOptions& options);

  void setInputs(std::span<const Token> more);
  void growMask(const Input& mask, int64_t length);
  void bindMask(const Input& mask, int64_t length);

  size_t scoresIndex_;
  std::vector<Input> inputs_;
  Tensor ones_;  ///< A mask is the start of these, so that a step need not write one.
  Session session_;
  int64_t scoreCount_ = 0;
  std::vector<Token> tokens_;
  std::vector<int64_t> positions_;
  std::vector<float> widenedScores_;
};

}  // namespace linnet::text
