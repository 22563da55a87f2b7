#include <linnet/text/tokenizer.h>

#include <algorithm>
#include <utility>

#include "base/boundary.h"
#include "text/pipeline.h"
#include "text/unicode.h"

namespace linnet::text {
namespace {

// These write the bytes of a token, which are no more than those of its spelling, and return
// their end.

char* copyText(std::string_view text, char* target) {
  return std::copy(text.begin(), text.end(), target);
}

char* writeByteLevel(std::string_view spelling, char* target) {
  char* end = target;
  for (std::string_view rest = spelling; !rest.empty();) {
    const Character letter = firstCharacter(rest);
    const std::optional<char> byte = byteOfLetter(letter.code);
    if (!byte) {
      return copyText(spelling, target);
    }
    *end++ = *byte;
    rest.remove_prefix(letter.length);
  }
  return end;
}

char* writeMarked(std::string_view spelling, std::string_view space, char* target) {
  for (size_t mark = 0; (mark = spelling.find(kSpaceMark)) != std::string_view::npos;) {
    target = copyText(space, copyText(spelling.substr(0, mark), target));
    spelling.remove_prefix(mark + kSpaceMark.size());
  }
  return copyText(spelling, target);
}

char* writeToken(const Pipeline& pipeline, Token token, bool atStart, char* target) {
  const Decoding& decoding = pipeline.decoding;
  const std::string_view spelling = pipeline.vocabulary.spelling(token);
  if (decoding.byteLevel) {
    const bool inLetters = pipeline.vocabulary.kind(token) == TokenKind::kOrdinary;
    return inLetters ? writeByteLevel(spelling, target) : copyText(spelling, target);
  }
  char* end = target;
  if (const int byte = decoding.byteFallback ? byteOfSpelling(spelling) : -1; byte >= 0) {
    *end++ = static_cast<char>(byte);
  } else {
    const bool dropsMarks = atStart && decoding.leading == Decoding::Leading::kMarksOfFirstToken;
    end = writeMarked(spelling, dropsMarks ? "" : " ", target);
  }
  if (atStart && decoding.leading == Decoding::Leading::kOneSpace && end != target &&
      *target == ' ') {
    return std::copy(target + 1, end, target);
  }
  return end;
}

}  // namespace

Result<StreamDecoder> StreamDecoder::create(const Tokenizer& tokenizer,
                                            const DecodeOptions& options) noexcept {
  return guarded([&] { return StreamDecoder(tokenizer, options); });
}

StreamDecoder::StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options)
    : tokenizer_(std::move(tokenizer)), options_(options), atStart_(!options.continues) {
  constexpr size_t kMostHeldBytes = 3;
  bytes_.resize(kMostHeldBytes + Pipeline::of(tokenizer_).vocabulary.longestSpelling());
  piece_.resize(bytes_.size() * kReplacementCharacter.size());
}

std::string_view StreamDecoder::push(Token token, bool last) noexcept {
  const Pipeline& pipeline = Pipeline::of(tokenizer_);
  const TokenKind kind = pipeline.vocabulary.kind(token);
  char* bytesEnd = bytes_.data() + heldBytes_;
  if (kind != TokenKind::kUnused && !(kind == TokenKind::kSpecial && options_.skipSpecial)) {
    bytesEnd = writeToken(pipeline, token, std::exchange(atStart_, false), bytesEnd);
  }

  std::string_view rest(bytes_.data(), bytesEnd);
  char* pieceEnd = piece_.data();
  while (!rest.empty()) {
    const Character character = firstCharacter(rest);
    if (character.form == Character::kUnfinished && !last) {
      break;
    }
    const bool whole = character.form == Character::kWhole;
    pieceEnd = copyText(whole ? rest.substr(0, character.length) : kReplacementCharacter, pieceEnd);
    rest.remove_prefix(character.length);
  }
  std::char_traits<char>::move(bytes_.data(), rest.data(), rest.size());
  heldBytes_ = rest.size();
  if (last) {
    atStart_ = !options_.continues;
  }
  return {piece_.data(), pieceEnd};
}

}  // namespace linnet::text
