/// Builds messages without streams, and with little code at each call.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace linnet {

/// A reference to a string, a number, or anything with a `toString` overload. It is formatted only
/// if the message is built.
class TextPiece {
 public:
  template <typename T>
  explicit TextPiece(const T& value) : value_(&value), append_(&appendAs<T>) {}

  explicit TextPiece(const char* text) : value_(text), append_(&appendCharacters) {}

  void appendTo(std::string& text) const { append_(value_, text); }

 private:
  template <typename T>
  static void appendAs(const void* value, std::string& text) {
    const T& typed = *static_cast<const T*>(value);
    if constexpr (std::convertible_to<T, std::string_view>) {
      text += std::string_view(typed);
    } else if constexpr (std::floating_point<T>) {
      appendReal(typed, text);
    } else if constexpr (std::integral<T>) {
      text += std::to_string(typed);
    } else {
      text += toString(typed);
    }
  }

  static void appendCharacters(const void* characters, std::string& text);
  static void appendReal(double value, std::string& text);

  const void* value_;
  void (*append_)(const void*, std::string&);
};

std::string joinPieces(std::initializer_list<TextPiece> pieces);

template <typename... Pieces>
std::string concat(const Pieces&... pieces) {
  return joinPieces({TextPiece(pieces)...});
}

/// Text from a model, a file or a path, made safe for a terminal. Invalid UTF-8, and characters
/// that control the terminal or reorder a line, become \xNN.
std::string printable(std::string_view text);

/// The printable text in single quotes. A very long name loses its middle, as the end of a path or
/// of a node's name is what tells it from others.
std::string quote(std::string_view name);

}  // namespace linnet
