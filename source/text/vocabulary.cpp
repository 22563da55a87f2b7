#include "text/vocabulary.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <chrono>
#include <limits>

#include "base/failure.h"

namespace linnet::text {

void Vocabulary::set(int64_t id, std::string_view spelling, TokenKind kind) {
  require(id >= 0, "a token has the id ", id);
  requireSupported(id < kMaxVocabularySize, "a token has the id ", id, ", and the limit is ",
                   kMaxVocabularySize);
  requireSupported(spelling.size() <= kMaxTokenBytes, "token ", id, " is longer than ",
                   kMaxTokenBytes, " bytes");
  requireSupported(spellings_.size() < std::numeric_limits<uint32_t>::max(),
                   "the tokens hold more than 4 GB");
  if (id >= size()) {
    entries_.resize(id + 1);
  }
  entries_[id] = {static_cast<uint32_t>(spellings_.size()), static_cast<uint16_t>(spelling.size()),
                  kind};
  spellings_ += spelling;
  longestSpelling_ = std::max(longestSpelling_, spelling.size());
}

void Vocabulary::index() {
  require(!entries_.empty(), "it has no tokens");
  spellings_.shrink_to_fit();
  entries_.shrink_to_fit();
  // A seed that the file cannot know keeps its tokens from piling up in one place.
  hashSeed_ = std::chrono::steady_clock::now().time_since_epoch().count();
  slots_.assign(std::bit_ceil(entries_.size() * 3 / 2 + 1), kNoToken);
  for (Token token = size() - 1; token >= 0; --token) {
    if (kind(token) != TokenKind::kUnused) {
      slots_[slotOf(spelling(token))] = token;
    }
  }
}

std::string_view Vocabulary::spelling(Token token) const {
  if (token < 0 || token >= size()) {
    return {};
  }
  return {spellings_.data() + entries_[token].offset, entries_[token].length};
}

TokenKind Vocabulary::kind(Token token) const {
  return token < 0 || token >= size() ? TokenKind::kUnused : entries_[token].kind;
}

Token Vocabulary::find(std::string_view spelling) const {
  return spelling.size() > longestSpelling_ ? kNoToken : slots_[slotOf(spelling)];
}

Token Vocabulary::findUnlessSpecial(std::string_view spelling) const {
  const Token token = find(spelling);
  return kind(token) == TokenKind::kSpecial ? kNoToken : token;
}

size_t Vocabulary::slotOf(std::string_view wanted) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t hash = hashSeed_;
  for (const uint8_t byte : wanted) {
    hash = (hash ^ byte) * kGoldenRatio;
    hash ^= hash >> 32;
  }
  const size_t mask = slots_.size() - 1;
  size_t slot = hash & mask;
  while (slots_[slot] != kNoToken && spelling(slots_[slot]) != wanted) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

std::string spellingOfByte(uint8_t byte) {
  constexpr std::string_view kHexDigits = "0123456789ABCDEF";
  return {'<', '0', 'x', kHexDigits[byte / 16], kHexDigits[byte % 16], '>'};
}

int byteOfSpelling(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling.back() != '>') {
    return -1;
  }
  uint8_t byte = 0;
  return std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5] ? byte : -1;
}

}  // namespace linnet::text
