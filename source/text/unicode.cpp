#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace linnet::text {
namespace {

bool isContinuation(char byte) {
  return (byte & 0xC0) == 0x80;
}

bool isWhiteSpace(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

int combiningClass(int32_t code) {
  return utf8proc_get_property(code)->combining_class;
}

/// Orders and composes decomposed characters, and moves them to the end of `text`. utf8proc's own
/// ordering is an exchange sort, which is quadratic in a run of marks.
void flushNormalized(std::vector<int32_t>& codes, NormalForm form, std::string& text) {
  const auto isStarter = [](int32_t code) { return combiningClass(code) == 0; };
  for (auto marks = codes.begin(); marks != codes.end();) {
    marks = std::find_if_not(marks, codes.end(), isStarter);
    const auto end = std::find_if(marks, codes.end(), isStarter);
    std::stable_sort(marks, end, [](int32_t left, int32_t right) {
      return combiningClass(left) < combiningClass(right);
    });
    marks = end;
  }
  if (form.composed && codes.size() > 1) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  for (const int32_t code : codes) {
    appendCharacter(code, text);
  }
  codes.clear();
}

struct ByteLetters {
  std::array<char32_t, 256> letters{};
  std::array<int16_t, kByteLettersEnd> bytes{};
};

constexpr ByteLetters kByteLetters = [] {
  ByteLetters table;
  table.bytes.fill(-1);
  char32_t spare = 0x100;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    table.letters[byte] = visible ? static_cast<char32_t>(byte) : spare++;
    table.bytes[table.letters[byte]] = byte;
  }
  return table;
}();

}  // namespace

Character firstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) {
    return {.code = lead};
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return {.form = Character::kInvalid};
  }
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  uint8_t lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t length = std::countl_one(lead);
  char32_t code = lead & (0x7FU >> length);
  for (size_t index = 1; index < length; ++index) {
    if (index == text.size()) {
      return {.form = Character::kUnfinished, .length = index};
    }
    const auto byte = static_cast<uint8_t>(text[index]);
    if (byte < lowest || byte > highest) {
      return {.form = Character::kInvalid, .length = index};
    }
    code = code << 6 | (byte & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {.length = length, .code = code};
}

std::optional<size_t> findInvalidUtf8(std::string_view text) {
  for (size_t position = 0; position < text.size();) {
    const Character character = firstCharacter(text.substr(position));
    if (character.form != Character::kWhole) {
      return position;
    }
    position += character.length;
  }
  return std::nullopt;
}

void appendCharacter(char32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

std::string_view trimStart(std::string_view text) {
  while (!text.empty() && isWhiteSpace(firstCharacter(text).code)) {
    text.remove_prefix(firstCharacter(text).length);
  }
  return text;
}

std::string_view trimEnd(std::string_view text) {
  while (!text.empty()) {
    size_t start = text.size() - 1;
    while (start > 0 && isContinuation(text[start])) {
      --start;
    }
    if (!isWhiteSpace(firstCharacter(text.substr(start)).code)) {
      break;
    }
    text = text.substr(0, start);
  }
  return text;
}

std::string normalized(std::string_view text, NormalForm form) {
  // utf8proc 2.8 takes this vowel for a Hangul syllable's last consonant, and drops it.
  constexpr char32_t kJungseongOYae = 0x11A7;
  constexpr int kLongestDecomposition = 18;  // Of U+FDFA.
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form.compatible ? UTF8PROC_COMPAT : 0));
  std::string result;
  result.reserve(text.size());
  std::vector<int32_t> codes;
  while (!text.empty()) {
    const Character character = firstCharacter(text);
    text.remove_prefix(character.length);
    if (character.code < 0x80 || character.code == kJungseongOYae) {
      flushNormalized(codes, form, result);  // These join nothing that comes before them.
    }
    std::array<int32_t, kLongestDecomposition> parts{};
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(character.code), parts.data(),
                                               kLongestDecomposition, options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  flushNormalized(codes, form, result);
  return result;
}

char32_t letterOfByte(char byte) {
  return kByteLetters.letters[static_cast<uint8_t>(byte)];
}

std::optional<char> byteOfLetter(char32_t letter) {
  if (letter >= kByteLettersEnd || kByteLetters.bytes[letter] < 0) {
    return std::nullopt;
  }
  return static_cast<char>(kByteLetters.bytes[letter]);
}

}  // namespace linnet::text
