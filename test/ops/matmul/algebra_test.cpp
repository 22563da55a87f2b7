#include <algorithm>

#include "support/tabulate.h"

namespace linnet::test {
namespace {

/// Label 'a' has size 2, 'b' size 3, and so on.
Dims labelSizes(std::string_view labels) {
  Dims dims;
  for (const char label : labels) {
    dims.pushBack(label - 'a' + 2);
  }
  return dims;
}

/// Checks `equation` against a sum over every value of the labels of its explicit form.
void checkEinsum(const char* equation, const Texts& terms, std::string_view result) {
  std::vector<std::optional<Constant>> operands;
  char highest = 'a';
  for (const std::string& term : terms) {
    operands.emplace_back(randomTensor(labelSizes(term), operands.size()));
    highest = std::max(highest, *std::max_element(term.begin(), term.end()));
  }
  std::vector<double> sums(elementCount(labelSizes(result)));
  forEachPosition(labelSizes(std::string_view("abcd").substr(0, highest - 'a' + 1)),
                  [&](const Dims& values) {
                    const auto offsetIn = [&](std::string_view labels) {
                      int64_t offset = 0;
                      for (const char label : labels) {
                        offset = offset * (label - 'a' + 2) + values[label - 'a'];
                      }
                      return offset;
                    };
                    double product = 1;
                    for (size_t index = 0; index < terms.size(); ++index) {
                      product *= operands[index].value().real(offsetIn(terms[index]));
                    }
                    sums[offsetIn(result)] += product;
                  });
  EXPECT_TRUE(matches(runOperator("Einsum", operands, {{"equation", equation}}),
                      tensor(kFloat32, labelSizes(result), sums)))
      << equation;
}

TEST(Einsum, MatchesTheSumOverItsLabels) {
  checkEinsum("abc,adc->adb", {"abc", "adc"}, "adb");
  checkEinsum("ab, bc, cd -> da", {"ab", "bc", "cd"}, "da");
  checkEinsum("abc,bcd", {"abc", "bcd"}, "ad");
  checkEinsum("a,b", {"a", "b"}, "ab");
  checkEinsum("ab,ab->", {"ab", "ab"}, "");
  checkEinsum("bab->ab", {"bab"}, "ab");
  checkEinsum("aa", {"aa"}, "");
  checkEinsum("...c,...cd->...d", {"abc", "bcd"}, "abd");
}

TEST(Einsum, RefusesAnEquationThatDoesNotFit) {
  const auto messageFor = [](const char* equation) {
    return refusal([&] {
      runOperator("Einsum", {randomTensor({2, 3}, 1)}, {{"equation", equation}});
    });
  };
  EXPECT_THAT(messageFor("abc"), testing::HasSubstr("does not fit"));
  EXPECT_THAT(messageFor("ab->c"), testing::HasSubstr("labels of its operands"));
}

TEST(Det, PivotsAndFindsSingularMatrices) {
  EXPECT_TRUE(matches(runOperator("Det", {floats({2, 3, 3}, {0, 2, 1, 3, 0, 0, 1, 1, 4, 1, 2, 3, 2,
                                                             4, 6, 0, 1, 1})}),
                      floats({2}, {-21, 0})));
}

}  // namespace
}  // namespace linnet::test
