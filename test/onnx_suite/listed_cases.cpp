#include "listed_cases.h"

#include <regex.h>

#include <array>

#include "base/failure.h"

namespace linnet::test {
namespace {

using enum ListedCase::Outcome;

constexpr auto kListedCases = std::to_array<ListedCase>({
    {"adagrad.*|adam.*|momentum.*|nesterov_momentum|gradient_of_.*", kRefused,
     "training operators"},
    {"cast(like)?_.*STRING.*|strnorm.*|tfidfvectorizer_.*", kRefused, "strings and text operators"},
    {"sequence_.*|identity_sequence|if_seq|loop1[36]_seq.*", kRefused, "sequences of tensors"},
    {"optional_.*|identity_opt|if_opt", kRefused, "optional values"},
    {"bernoulli.*|training_dropout(_default)?(_mask)?", kNotCompared,
     "the outputs are draws of NumPy's generator"},
    {"cast(like)?_.*BFLOAT16.*", kNotCompared, "ONNX 1.12 stored their bfloat16 data as uint16"},
});

bool matchesPattern(const std::string& name, const char* pattern) {
  regex_t expression;
  require(
      regcomp(&expression, concat("^test_(", pattern, ")$").c_str(), REG_EXTENDED | REG_NOSUB) == 0,
      "malformed pattern ", pattern);
  const bool found = regexec(&expression, name.c_str(), 0, nullptr, 0) == 0;
  regfree(&expression);
  return found;
}

}  // namespace

const ListedCase* findListedCase(const std::string& name) {
  for (const ListedCase& listed : kListedCases) {
    if (matchesPattern(name, listed.pattern)) {
      return &listed;
    }
  }
  return nullptr;
}

}  // namespace linnet::test
