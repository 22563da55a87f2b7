#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <new>
#include <string>

#include "base/failure.h"
#include "text/unicode.h"

namespace linnet::text {
namespace {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

/// PCRE2 counts U+180E as white space, which Unicode and Oniguruma no longer do, so \s is spelt
/// out. Where else the two dialects part, the tokenizers of BPE models do not go.
std::string inPcreDialect(std::string_view source) {
  std::string result;
  bool inClass = false;
  for (std::string_view rest = source; !rest.empty();) {
    size_t length = rest.front() == '\\' ? 2 : 1;
    if (rest.starts_with("\\p{") || rest.starts_with("\\P{") || rest.starts_with("\\x{")) {
      length = std::min(rest.find('}'), rest.size() - 1) + 1;
    }
    const std::string_view item = rest.substr(0, length);
    const bool otherEscape = item.size() == 2 && item.find_first_of("wWbBhHvVK") == 1;
    const bool otherSyntax = inClass ? item == "[" || rest.starts_with("&&")
                                     : rest.starts_with("}+") || rest.starts_with("(*");
    if (otherEscape || otherSyntax) {
      fail(ErrorCode::kUnsupported, "the expression ", quote(source), " has ",
           quote(rest.substr(0, 2)), ", which is not supported");
    }
    inClass = item == "[" || (inClass && item != "]");
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
    rest.remove_prefix(item.size());
  }
  return result;
}

std::string describePcreError(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Matches at one place after another, within a budget of backtracking for the whole text. PCRE2
/// does not say how much of its limit a match has used. So each gets a small limit, and one that
/// needs more is tried again with four times as much, which the budget pays for.
class Matcher {
 public:
  Matcher(const pcre2_code* code, std::string_view text)
      : code_(code),
        text_(text),
        budget_(kFreeSteps * (std::ssize(text) + kFreeSteps)),
        data_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free),
        context_(pcre2_match_context_create(nullptr), pcre2_match_context_free) {
    constexpr uint32_t kMaxHeapKilobytes = 64 << 10;
    if (!data_ || !context_) {
      throw std::bad_alloc();
    }
    pcre2_set_heap_limit(context_.get(), kMaxHeapKilobytes);
  }

  /// The length of the match that starts here, or 0.
  size_t lengthAt(size_t position) {
    for (int64_t limit = kFreeSteps;; limit *= 4, budget_ -= limit) {
      requireSupported(budget_ >= 0 && limit <= std::numeric_limits<uint32_t>::max(),
                       "the tokenizer's expression takes too long on this text");
      pcre2_set_match_limit(context_.get(), static_cast<uint32_t>(limit));
      const int result =
          pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), position,
                      PCRE2_ANCHORED | PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
      if (result >= 0) {
        return pcre2_get_ovector_pointer(data_.get())[1] - position;
      }
      if (result == PCRE2_ERROR_NOMATCH) {
        return 0;
      }
      if (result != PCRE2_ERROR_MATCHLIMIT) {
        fail(ErrorCode::kUnsupported,
             "the tokenizer's expression fails on this text: ", describePcreError(result));
      }
    }
  }

 private:
  /// Llama 3's expression takes about 20 steps at a word, and 3 for each character of a run.
  static constexpr int64_t kFreeSteps = 256;

  const pcre2_code* code_;
  std::string_view text_;
  int64_t budget_;
  Owned<pcre2_match_data> data_;
  Owned<pcre2_match_context> context_;
};

}  // namespace

struct Pattern::Code {
  Owned<pcre2_code> compiled;
};

Pattern Pattern::expression(std::string_view source) {
  return {source, false};
}

Pattern Pattern::literal(std::string_view text) {
  return {text, true};
}

Pattern::Pattern(std::string_view source, bool isLiteral) {
  constexpr size_t kMaxBytes = 8192;
  requireSupported(source.size() <= kMaxBytes, "a pattern is longer than ", kMaxBytes, " bytes");
  // A repeat that PCRE2 makes possessive is not counted against the match limit.
  constexpr uint32_t kExpressionOptions =
      PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_NO_AUTO_POSSESS;
  const std::string spelt = isLiteral ? std::string(source) : inPcreDialect(source);
  int error = 0;
  size_t errorOffset = 0;
  Owned<pcre2_code> compiled(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(spelt.data()), spelt.size(),
                    PCRE2_UTF | (isLiteral ? PCRE2_LITERAL : kExpressionOptions), &error,
                    &errorOffset, nullptr),
      pcre2_code_free);
  if (!compiled) {
    fail(ErrorCode::kUnsupported, "the expression ", quote(source),
         " does not compile: ", describePcreError(error));
  }
  uint32_t matchesEmpty = 0;
  pcre2_pattern_info(compiled.get(), PCRE2_INFO_MATCHEMPTY, &matchesEmpty);
  requireSupported(matchesEmpty == 0, "the pattern ", quote(source), " can match an empty text");
  code_ = std::make_shared<const Code>(Code{std::move(compiled)});
}

void Pattern::divide(std::string_view text, const Visitor& visit) const {
  Matcher matcher(code_->compiled.get(), text);
  size_t visited = 0;
  for (size_t position = 0; position < text.size();) {
    const size_t length = matcher.lengthAt(position);
    if (length == 0) {
      position += firstCharacter(text.substr(position)).length;
      continue;
    }
    if (position > visited) {
      visit(text.substr(visited, position - visited), false);
    }
    visit(text.substr(position, length), true);
    visited = position += length;
  }
  if (visited < text.size()) {
    visit(text.substr(visited), false);
  }
}

}  // namespace linnet::text
