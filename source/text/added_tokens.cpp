#include "text/added_tokens.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/failure.h"
#include "text/unicode.h"

namespace linnet::text {

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& added) { return added.spelling.empty(); });
  std::stable_sort(
      tokens_.begin(), tokens_.end(),
      [](const AddedToken& one, const AddedToken& other) { return one.spelling < other.spelling; });
  for (const AddedToken& added : tokens_) {
    requireSupported(added.spelling.size() <= kMaxSearchedTokenBytes, "the added token ",
                     added.token, " is longer than ", kMaxSearchedTokenBytes, " bytes");
    firstBytes_.set(static_cast<uint8_t>(added.spelling.front()));
  }
}

void AddedTokens::divide(std::string_view text, const std::function<bool(Token)>& counts,
                         const std::function<void(std::string_view)>& onText,
                         const std::function<void(Token)>& onToken) const {
  for (size_t position = 0; position < text.size();) {
    const AddedToken* const added = longestAtStart(text.substr(position));
    if (added == nullptr || !counts(added->token)) {
      position += added == nullptr ? 1 : added->spelling.size();
      continue;
    }
    const std::string_view before = text.substr(0, position);
    const std::string_view after = text.substr(position + added->spelling.size());
    if (const std::string_view kept = added->trimsBefore ? trimEnd(before) : before;
        !kept.empty()) {
      onText(kept);
    }
    onToken(added->token);
    text = added->trimsAfter ? trimStart(after) : after;
    position = 0;
  }
  if (!text.empty()) {
    onText(text);
  }
}

const AddedToken* AddedTokens::find(Token token) const {
  const auto found = std::find_if(tokens_.begin(), tokens_.end(),
                                  [&](const AddedToken& added) { return added.token == token; });
  return found == tokens_.end() ? nullptr : &*found;
}

/// The sorted list serves as a trie: each byte narrows the range of the tokens that agree so far,
/// and one that ends there is the first of the range.
const AddedToken* AddedTokens::longestAtStart(std::string_view text) const {
  if (!firstBytes_.test(static_cast<uint8_t>(text.front()))) {
    return nullptr;
  }
  const AddedToken* longest = nullptr;
  auto first = tokens_.begin();
  auto last = tokens_.end();
  for (size_t depth = 0; depth < text.size() && first != last; ++depth) {
    const int wanted = static_cast<uint8_t>(text[depth]);
    const auto byteOf = [depth](const AddedToken& added) {
      return depth < added.spelling.size() ? static_cast<uint8_t>(added.spelling[depth]) : -1;
    };
    first = std::partition_point(first, last, [&](auto& each) { return byteOf(each) < wanted; });
    last = std::partition_point(first, last, [&](auto& each) { return byteOf(each) == wanted; });
    if (first != last && first->spelling.size() == depth + 1) {
      longest = &*first;
    }
  }
  return longest;
}

}  // namespace linnet::text
