#include "base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

namespace linnet {
namespace {

bool isHarmless(char32_t character) {
  constexpr std::array<std::pair<char32_t, char32_t>, 6> kHarmful = {{
      {0x0000, 0x001F},        // Controls.
      {0x007F, 0x009F},        // More controls.
      {0x2028, 0x202E},        // Line breaks and overrides of direction.
      {0x2066, 0x2069},        // Isolates of direction.
      {0xD800, 0xDFFF},        // Surrogates.
      {0x110000, 0xFFFFFFFF},  // Beyond Unicode.
  }};
  return std::none_of(kHarmful.begin(), kHarmful.end(), [&](const auto& range) {
    return character >= range.first && character <= range.second;
  });
}

/// The bytes of the harmless character that starts `text`, or 0.
size_t harmlessLength(std::string_view text) {
  constexpr std::array<char32_t, 5> kLowestOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t marks = std::countl_one(lead);
  const size_t length = std::max<size_t>(marks, 1);
  if (marks == 1 || length >= kLowestOfLength.size() || length > text.size()) {
    return 0;
  }
  char32_t character = lead & (0x7FU >> marks);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) {
      return 0;
    }
    character = character << 6 | (byte & 0x3F);
  }
  return character >= kLowestOfLength[length] && isHarmless(character) ? length : 0;
}

}  // namespace

void TextPiece::appendCharacters(const void* characters, std::string& text) {
  text += static_cast<const char*>(characters);
}

void TextPiece::appendReal(double value, std::string& text) {
  constexpr int kDigits = 7;
  std::array<char, 32> buffer{};
  char* const first = buffer.data();
  text.append(
      first,
      std::to_chars(first, first + buffer.size(), value, std::chars_format::general, kDigits).ptr);
}

std::string joinPieces(std::initializer_list<TextPiece> pieces) {
  std::string text;
  for (const TextPiece& piece : pieces) {
    piece.appendTo(text);
  }
  return text;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const size_t length = harmlessLength(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      const auto byte = static_cast<unsigned char>(text.front());
      result += {'\\', 'x', kHexDigits[byte / 16], kHexDigits[byte % 16]};
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string quote(std::string_view name) {
  constexpr size_t kBytesAtEachEnd = 100;
  if (name.size() <= 2 * kBytesAtEachEnd) {
    return "'" + printable(name) + "'";
  }
  return concat("'", printable(name.substr(0, kBytesAtEachEnd)), "...",
                printable(name.substr(name.size() - kBytesAtEachEnd)), "'");
}

}  // namespace linnet
