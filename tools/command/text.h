#pragma once

#include <sstream>
#include <string>
#include <string_view>

namespace linnet::command {

template <typename... Pieces>
std::string concat(const Pieces&... pieces) {
  std::ostringstream text;
  (text << ... << pieces);
  return text.str();
}

/// Text from a model, a file or a path, made safe for a terminal. Invalid UTF-8, and characters
/// that control the terminal or reorder a line, become \xNN.
std::string printable(std::string_view text);

/// The printable text in single quotes.
std::string quote(std::string_view text);

}  // namespace linnet::command
