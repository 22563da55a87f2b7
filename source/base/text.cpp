#include "base/text.h"

#include <array>
#include <charconv>

namespace linnet {
namespace {

/// The length of the printable UTF-8 character that starts `text`, or 0.
size_t printableLength(std::string_view text) {
  const auto byte = [&](size_t index) {
    return index < text.size() ? static_cast<unsigned char>(text[index]) : 0;
  };
  const int lead = byte(0);
  if (lead < 0x80) {
    return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return 0;
  }
  // The second byte's range rules out C1 controls, overlong forms, surrogates and excess values.
  const int lowest = lead == 0xC2 || lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < lowest || byte(1) > highest) {
    return 0;
  }
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t index = 2; index < length; ++index) {
    if ((byte(index) & 0xC0) != 0x80) {
      return 0;
    }
  }
  return length;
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

std::string quote(std::string_view name) {
  constexpr size_t kLongest = 200;
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string text = "'";
  while (!name.empty() && text.size() < kLongest) {
    if (const size_t length = printableLength(name)) {
      text += name.substr(0, length);
      name.remove_prefix(length);
    } else {
      const auto byte = static_cast<unsigned char>(name.front());
      text += {'\\', 'x', kHexDigits[byte >> 4], kHexDigits[byte & 0xF]};
      name.remove_prefix(1);
    }
  }
  return text + (name.empty() ? "'" : "...'");
}

}  // namespace linnet
