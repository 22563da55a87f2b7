/// Byte pair encoding. A word starts as its characters, and the neighbours with the best rank are
/// merged, leftmost first, until no pair has one.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace linnet::text {

struct Merge {
  Token left = kNoToken;
  Token right = kNoToken;
  Token merged = kNoToken;
  uint32_t rank = 0;  ///< The lowest goes first.
};

/// The merge of two tokens, by their spellings.
Merge mergeOf(const Vocabulary& vocabulary, std::string_view left, std::string_view right,
              size_t rank);

/// The same from "left right", as GGUF and the older tokenizer.json write it.
Merge mergeOf(const Vocabulary& vocabulary, std::string_view pair, size_t rank);

/// SentencePiece lists no merges. Any two tokens that spell a third may merge, the sooner the
/// higher its score.
std::vector<Merge> mergesByScore(const Vocabulary& vocabulary, std::span<const float> scores);

struct BpeOptions {
  /// A word that is a token is taken whole, whatever the merges would make of it.
  bool ignoreMerges = false;

  /// A character that is no token becomes the tokens of its bytes, or else `unknown`. With neither
  /// it is left out, as the model was trained.
  bool byteFallback = false;
  Token unknown = kNoToken;
  bool fuseUnknown = false;  ///< One `unknown` stands for a run of such characters.
};

class Bpe {
 public:
  /// Memory that the words of one text use in turn.
  struct Scratch {
    struct Symbol {
      Token token;  ///< kNoToken once it has been merged into the one before.
      int32_t previous;
      int32_t next;
    };
    struct Candidate {
      uint32_t rank;
      int32_t position;
      Token merged;
    };

    std::vector<Symbol> symbols;
    std::vector<Candidate> queue;
  };

  Bpe() = default;
  Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, const BpeOptions& options);

  /// Appends the tokens of a word of valid UTF-8, in n log n time.
  void encode(const Vocabulary& vocabulary, std::string_view word, Scratch& scratch,
              std::vector<Token>& tokens) const;

 private:
  struct Rule {
    Token right;
    Token merged;
    uint32_t rank;
  };

  const Rule* ruleFor(Token left, Token right) const;
  void split(const Vocabulary& vocabulary, std::string_view word, Scratch& scratch) const;
  void merge(Scratch& scratch) const;

  BpeOptions options_;
  std::array<Token, 256> byteTokens_{};

  /// The rules of each left token lie together, in the order of their right tokens.
  std::vector<Rule> rules_;
  std::vector<uint32_t> firstRule_;
};

}  // namespace linnet::text
