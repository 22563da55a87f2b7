#include "passes/arithmetic/polynomial.h"

#include <algorithm>
#include <cmath>

#include "passes/arithmetic/operands.h"

namespace linnet::passes {
namespace {

using Coefficients = Polynomial::Coefficients;

/// Adds left * right to `sum`. False if a term has too high a degree.
bool addProduct(const Coefficients& left, const Coefficients& right, Coefficients& sum) {
  for (size_t first = 0; first < left.size(); ++first) {
    for (size_t second = 0; second < right.size(); ++second) {
      const double term = left[first] * right[second];
      if (first + second < sum.size()) {
        sum[first + second] += term;
      } else if (term != 0) {
        return false;
      }
    }
  }
  return true;
}

/// left * right + sum
std::optional<Polynomial> multiplyAdd(const Polynomial& left, const Polynomial& right,
                                      Polynomial sum = {}) {
  const bool fits = (left.gated == Coefficients{} || right.gated == Coefficients{}) &&
                    addProduct(left.plain, right.plain, sum.plain) &&
                    addProduct(left.plain, right.gated, sum.gated) &&
                    addProduct(left.gated, right.plain, sum.gated);
  return fits ? std::optional(sum) : std::nullopt;
}

struct Expander {
  std::optional<Polynomial> expand(ValueId id, int depth) const;
  std::optional<Polynomial> expandOperand(const Node& node, int index, int depth) const;

  const Graph& graph;
  const UseIndex& uses;
  ValueId x;
  ValueId g;
};

std::optional<Polynomial> Expander::expandOperand(const Node& node, int index, int depth) const {
  const std::optional<double> number = scalarOperand(graph, node, index);
  return number ? Polynomial{.plain = {*number}} : expand(node.inputs[index], depth - 1);
}

std::optional<Polynomial> Expander::expand(ValueId id, int depth) const {
  if (id == x || id == g) {
    return id == x ? Polynomial{.plain = {0, 1}} : Polynomial{.gated = {1}};
  }
  const Node* node = uses.producer(id);
  const std::optional<Polynomial> left = depth > 0 && node != nullptr && isPolynomialStep(*node)
                                             ? expandOperand(*node, 0, depth)
                                             : std::nullopt;
  if (!left) {
    return std::nullopt;
  }
  if (node->op == "Neg") {
    return multiplyAdd(*left, {.plain = {-1}});
  }
  const std::optional<double> number = scalarOperand(graph, *node, 1);
  if (node->op == "Div") {
    return number ? multiplyAdd(*left, {.plain = {1 / *number}}) : std::nullopt;
  }
  if (node->op == "Pow") {
    const std::optional<Polynomial> square = multiplyAdd(*left, *left);
    if (square && number == 3) {
      return multiplyAdd(*square, *left);
    }
    return number == 2 ? square : std::nullopt;
  }
  const std::optional<Polynomial> right = expandOperand(*node, 1, depth);
  if (!right) {
    return std::nullopt;
  }
  return node->op == "Mul"
             ? multiplyAdd(*left, *right)
             : multiplyAdd(*right, {.plain = {node->op == "Add" ? 1.0 : -1.0}}, *left);
}

}  // namespace

bool Polynomial::resembles(const Polynomial& other) const {
  const auto close = [](double left, double right) {
    return std::abs(left - right) <= 5e-6 * std::min(std::abs(left), std::abs(right));
  };
  return std::ranges::equal(plain, other.plain, close) &&
         std::ranges::equal(gated, other.gated, close);
}

bool isPolynomialStep(const Node& node) {
  const std::string_view op = node.op;
  return op == "Add" || op == "Sub" || op == "Mul" || op == "Div" || op == "Pow" || op == "Neg";
}

std::optional<Polynomial> expandPolynomial(const Graph& graph, const UseIndex& uses, ValueId id,
                                           ValueId x, ValueId g) {
  // The argument of tanh in GELU is the deepest formula: up to five nodes.
  constexpr int kDeepest = 6;
  return Expander{graph, uses, x, g}.expand(id, kDeepest);
}

}  // namespace linnet::passes
