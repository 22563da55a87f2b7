/// UTF-8, normal forms, and the alphabet in which byte-level BPE spells bytes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace linnet::text {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// U+2581, which SentencePiece writes for a space.
inline constexpr std::string_view kSpaceMark = "\xE2\x96\x81";

struct Character {
  enum Form { kWhole, kUnfinished, kInvalid };

  Form form = kWhole;
  size_t length = 1;  ///< If it is not whole, the bytes for which one U+FFFD stands.
  char32_t code = 0;
};

/// The first character of a text that is not empty.
Character firstCharacter(std::string_view text);

/// Where the first byte that is not part of a whole character is, if there is one.
std::optional<size_t> findInvalidUtf8(std::string_view text);

void appendCharacter(char32_t code, std::string& text);

/// These take Unicode's white space off one end of valid UTF-8.
std::string_view trimStart(std::string_view text);
std::string_view trimEnd(std::string_view text);

struct NormalForm {
  bool composed = true;
  bool compatible = false;
};

/// Of valid UTF-8, in n log n time.
std::string normalized(std::string_view text, NormalForm form);

/// GPT-2 spells the bytes that are visible in Latin-1 as those characters, and the others as the
/// characters from U+0100 on. So every byte has a letter below this one.
inline constexpr char32_t kByteLettersEnd = 0x144;

char32_t letterOfByte(char byte);
std::optional<char> byteOfLetter(char32_t letter);

}  // namespace linnet::text
