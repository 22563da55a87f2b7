#pragma once

#include <linnet/text/tokenizer.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace linnet::text {

inline constexpr Token kNoToken = -1;

/// Seven times the largest vocabularies, and well above their longest tokens.
inline constexpr int64_t kMaxVocabularySize = int64_t{1} << 21;
inline constexpr size_t kMaxTokenBytes = 4096;

/// For the tokens that are searched for in a text, or cut in two at every place. The work for each
/// byte grows with their length.
inline constexpr size_t kMaxSearchedTokenBytes = 256;

enum class TokenKind : uint8_t {
  kUnused,    ///< A gap in the ids, or padding. It has no text.
  kOrdinary,  ///< What BPE makes.
  kAdded,     ///< Found in a text as it is spelt, before BPE.
  kSpecial,   ///< Likewise, but it marks structure and is no part of the text.
};

/// The tokens by id and by spelling, in about 25 bytes each: the spellings lie end to end, and the
/// hash table holds only ids.
class Vocabulary {
 public:
  /// Replaces any token with that id.
  void set(int64_t id, std::string_view spelling, TokenKind kind);

  /// Must come between the last `set` and the first `find`.
  void index();

  Token size() const { return static_cast<Token>(entries_.size()); }
  size_t longestSpelling() const { return longestSpelling_; }

  /// These two take any id.
  std::string_view spelling(Token token) const;
  TokenKind kind(Token token) const;

  /// The lowest id that is spelt so, or kNoToken.
  Token find(std::string_view spelling) const;

  /// The same, unless it is special. No text may turn into a special token through BPE.
  Token findUnlessSpecial(std::string_view spelling) const;

 private:
  struct Entry {
    uint32_t offset = 0;
    uint16_t length = 0;
    TokenKind kind = TokenKind::kUnused;
  };

  /// The slot that holds the token spelt so, or the empty one where it would go.
  size_t slotOf(std::string_view wanted) const;

  std::string spellings_;
  std::vector<Entry> entries_;
  std::vector<Token> slots_;
  uint64_t hashSeed_ = 0;
  size_t longestSpelling_ = 0;
};

/// How SentencePiece spells a byte, as "<0x0A>".
std::string spellingOfByte(uint8_t byte);

/// The reverse, or -1 for any other spelling.
int byteOfSpelling(std::string_view spelling);

}  // namespace linnet::text
