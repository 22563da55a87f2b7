#pragma once

#include <bitset>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace linnet::text {

/// A token that is found in a text as it is spelt.
struct AddedToken {
  std::string spelling;
  Token token = kNoToken;
  bool trimsBefore = false;  ///< It takes in the white space before it.
  bool trimsAfter = false;
};

class AddedTokens {
 public:
  AddedTokens() = default;
  explicit AddedTokens(std::vector<AddedToken> tokens);

  /// Shows, in order, each of these tokens in the text that `counts`, and each stretch of text
  /// between them. The leftmost match is taken, and of those that start together the longest.
  void divide(std::string_view text, const std::function<bool(Token)>& counts,
              const std::function<void(std::string_view)>& onText,
              const std::function<void(Token)>& onToken) const;

  /// Null if it is not one of these.
  const AddedToken* find(Token token) const;

 private:
  const AddedToken* longestAtStart(std::string_view text) const;

  std::vector<AddedToken> tokens_;  ///< In the order of their spellings.
  std::bitset<256> firstBytes_;
};

}  // namespace linnet::text
