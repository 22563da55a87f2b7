#include "ops/matmul/einsum_equation.h"

#include <linnet/shape.h>

#include <algorithm>

#include "base/failure.h"

namespace linnet {
namespace {

constexpr std::string_view kEllipsis = "...";

bool isLabel(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

/// The term with `count` axes in place of its ellipsis, if it has one.
std::string expandEllipsis(std::string term, int count) {
  const size_t position = term.find(kEllipsis);
  if (position != std::string::npos) {
    term.erase(position, kEllipsis.size());
  }
  require(std::all_of(term.begin(), term.end(), isLabel), "the equation has the term ", quote(term),
          "; expected letters and at most one ellipsis");
  for (int axis = 0; position != std::string::npos && axis < count; ++axis) {
    term.insert(position, 1, static_cast<char>('0' + axis));
  }
  requireSupported(term.size() <= kMaxRank, "a term of the equation has ", term.size(),
                   " axes; the limit is ", kMaxRank);
  return term;
}

/// An ellipsis, then the letters that appear once, in order.
std::string implicitOutput(std::string_view operands) {
  std::string output(kEllipsis);
  for (char label = 'A'; label <= 'z'; ++label) {
    if (isLabel(label) && std::count(operands.begin(), operands.end(), label) == 1) {
      output += label;
    }
  }
  return output;
}

}  // namespace

std::optional<EinsumEquation> parseEinsum(std::string_view text,
                                          std::span<const std::optional<int>> ranks) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string operands = compact.substr(0, arrow);
  const int64_t termCount = std::count(operands.begin(), operands.end(), ',') + 1;
  require(termCount == std::ssize(ranks), "the equation ", quote(text), " has ", termCount,
          " operands; the node has ", ranks.size());

  EinsumEquation equation;
  std::string allLabels;
  int longestEllipsis = 0;
  size_t start = 0;
  for (const std::optional<int>& rank : ranks) {
    const std::string term = operands.substr(start, operands.find(',', start) - start);
    start += term.size() + 1;
    const bool hasEllipsis = term.find(kEllipsis) != std::string::npos;
    if (hasEllipsis && !rank) {
      return std::nullopt;
    }
    const int letters = static_cast<int>(expandEllipsis(term, 0).size());
    const int spare = rank.value_or(letters) - letters;
    require(hasEllipsis ? spare >= 0 : spare == 0, "the term ", quote(term),
            " does not fit an input of ", letters + spare, " dimensions");
    longestEllipsis = std::max(longestEllipsis, spare);
    allLabels += equation.operands.emplace_back(expandEllipsis(term, spare));
  }

  equation.output = expandEllipsis(
      arrow == std::string::npos ? implicitOutput(operands) : compact.substr(arrow + 2),
      longestEllipsis);
  for (const char label : equation.output) {
    require(allLabels.find(label) != std::string::npos &&
                equation.output.find(label) == equation.output.rfind(label),
            "the output of ", quote(text), " must list labels of its operands, each once");
  }
  return equation;
}

}  // namespace linnet
