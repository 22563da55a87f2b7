#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace linnet::text {

/// A tokenizer's regular expression. They are written for Oniguruma, and PCRE2 runs them; one that
/// would mean something else to it is refused. Thread-safe.
class Pattern {
 public:
  /// Is shown each match, and each stretch between matches, in order.
  using Visitor = std::function<void(std::string_view part, bool matches)>;

  static Pattern expression(std::string_view source);
  static Pattern literal(std::string_view text);

  /// Takes valid UTF-8. Fails if the expression backtracks for more than linear time.
  void divide(std::string_view text, const Visitor& visit) const;

 private:
  struct Code;

  Pattern(std::string_view source, bool isLiteral);

  std::shared_ptr<const Code> code_;
};

}  // namespace linnet::text
