/// GELU, SiLU, hard-swish and Mish all have the form x * (offset + factor * gate(p(x))), where the
/// gate is one function, such as Erf or Sigmoid, and p is a polynomial. Exporters order and group
/// the factors of those formulas in many ways, so matching node by node would need a pattern for
/// each. Instead we multiply out the arithmetic before and after a gate. Every spelling of a
/// formula then gives the same coefficients, which are compared with the expected ones.
///
/// A rewrite overwrites the last node of a pattern with one that computes the same value from the
/// pattern's inputs, and leaves the other nodes to the clean-up. So a value inside the pattern may
/// have other readers, and one UseIndex serves the whole pass.
#include "passes/activation_patterns.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

#include "graph/use_index.h"
#include "ops/elementwise/activations.h"
#include "passes/operands.h"

namespace linnet::passes {
namespace {

/// plain(x) + g * gated(x), for two values x and g.
struct Polynomial {
  /// Of 1, x, x^2 and x^3.
  using Coefficients = std::array<double, 4>;

  Coefficients plain{};
  Coefficients gated{};

  /// Whether they differ by no more than constants that were written with six digits do.
  bool resembles(const Polynomial& other) const {
    const auto close = [](double left, double right) {
      return std::abs(left - right) <= 5e-6 * std::min(std::abs(left), std::abs(right));
    };
    return std::ranges::equal(plain, other.plain, close) &&
           std::ranges::equal(gated, other.gated, close);
  }
};

/// Whether expandPolynomial looks through the operator.
bool isPolynomialStep(const Node& node) {
  const std::string_view op = node.op;
  return op == "Add" || op == "Sub" || op == "Mul" || op == "Div" || op == "Pow" || op == "Neg";
}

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

/// Value `id` in terms of `x` and `g`, if a few nodes compute it from those and constant numbers.
std::optional<Polynomial> expandPolynomial(const Graph& graph, const UseIndex& uses, ValueId id,
                                           ValueId x, ValueId g = kNoValue) {
  // The argument of tanh in GELU is the deepest formula: up to five nodes.
  constexpr int kDeepest = 6;
  return Expander{graph, uses, x, g}.expand(id, kDeepest);
}

/// The most nodes between x and the gate, or between the gate and the result.
constexpr int kLongestGateChain = 6;

/// An operator that equals x * (offset + factor * gate).
struct GatedForm {
  const char* op;
  double offset;
  double factor;
  Attributes attributes{};
};

std::optional<GatedForm> formOfActivation(const Activation& gate, const Polynomial& argument) {
  constexpr double kTanhSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kTanhCubic = 0.044715;
  const double slope = argument.plain[1];
  switch (gate.kind) {
    case Activation::Kind::kTanh:
      if (argument.resembles({.plain = {0, kTanhSlope, 0, kTanhSlope * kTanhCubic}})) {
        return GatedForm{"Gelu", 0.5, 0.5, {{"approximate", std::string("tanh")}}};
      }
      break;
    case Activation::Kind::kSigmoid:
      if (std::isnormal(static_cast<float>(slope)) && argument.resembles({.plain = {0, slope}})) {
        return GatedForm{"Swish", 0, 1, {{"alpha", static_cast<float>(slope)}}};
      }
      break;
    case Activation::Kind::kHardSigmoid:
      if (argument.resembles({.plain = {(0.5 - gate.beta) / gate.alpha, 1.0 / 6 / gate.alpha}})) {
        return GatedForm{"HardSwish", 0, 1};
      }
      break;
    case Activation::Kind::kClamp:
      if (gate.alpha == 0 && gate.beta > 0 &&
          argument.resembles({.plain = {gate.beta / 2.0, gate.beta / 6.0}})) {
        return GatedForm{"HardSwish", 0, 1.0 / gate.beta};
      }
      break;
    default:
      break;
  }
  return std::nullopt;
}

std::optional<GatedForm> formOfGate(const Graph& graph, const UseIndex& uses, const Node& gate,
                                    ValueId x) {
  const Node* softplus = uses.producer(gate.inputs[0], "Softplus");
  if (gate.op == "Tanh" && softplus != nullptr && softplus->inputs[0] == x) {
    return GatedForm{"Mish", 0, 1};
  }
  const std::optional<Polynomial> argument = expandPolynomial(graph, uses, gate.inputs[0], x);
  if (!argument) {
    return std::nullopt;
  }
  if (const std::optional<Activation> activation = activationOf(gate, graph)) {
    return formOfActivation(*activation, *argument);
  }
  // TensorFlow writes erfc(-x / sqrt(2)), which arrives as 1 - erf of it.
  const double sign = std::copysign(1.0, argument->plain[1]);
  if (gate.op == "Erf" && argument->resembles({.plain = {0, sign / std::numbers::sqrt2}})) {
    return GatedForm{"Gelu", 0.5, 0.5 * sign};
  }
  return std::nullopt;
}

/// Looks among the nodes after the gate for the one that completes the form.
bool completeForm(const Graph& graph, const UseIndex& uses, ValueId gated, ValueId x,
                  const GatedForm& form) {
  const Polynomial wanted{.plain = {0, form.offset}, .gated = {0, form.factor}};
  Node* last = uses.onlyReader(gated);
  for (int step = 0; step < kLongestGateChain && last != nullptr && isPolynomialStep(*last);
       ++step) {
    const std::optional<Polynomial> found =
        expandPolynomial(graph, uses, last->outputs[0], x, gated);
    if (found && found->resembles(wanted)) {
      rewriteAs(*last, form.op, {x}, form.attributes);
      return true;
    }
    last = uses.onlyReader(last->outputs[0]);
  }
  return false;
}

/// Starts from the node that may be the gate, and tries each value before it as x.
void recognizeGate(Graph& graph, const UseIndex& uses, Node& gate) {
  if (gate.op != "Erf" && !activationOf(gate, graph)) {
    return;
  }
  // Every path back from the gate through the formula leads to x, so any one will do.
  ValueId x = gate.inputs[0];
  for (int step = 0; step <= kLongestGateChain && graph.values[x].type == kFloat32; ++step) {
    const std::optional<GatedForm> form = formOfGate(graph, uses, gate, x);
    const Node* before = uses.producer(x);
    if ((form && completeForm(graph, uses, gate.outputs[0], x, *form)) || before == nullptr ||
        !(isPolynomialStep(*before) || before->op == "Softplus")) {
      return;
    }
    x = graph.constant(before->inputs[0]) != nullptr ? before->inputs.back() : before->inputs[0];
  }
}

void rewriteAsClip(Graph& graph, Node& node, ValueId input, double low, double high) {
  rewriteAs(node, "Clip",
            {input, graph.addConstant(Constant::scalar(kFloat32, low)),
             graph.addConstant(Constant::scalar(kFloat32, high))});
}

std::optional<Activation> clampOf(const Graph& graph, const Node* node) {
  const std::optional<Activation> activation =
      node != nullptr ? activationOf(*node, graph) : std::nullopt;
  return activation && activation->kind == Activation::Kind::kClamp ? activation : std::nullopt;
}

/// Max or Min with a constant becomes Clip, and a clamp of a clamp becomes one.
void recognizeClamp(Graph& graph, const UseIndex& uses, Node& node) {
  constexpr double kNoBound = std::numeric_limits<double>::infinity();
  for (int index = 0; index < 2 && (node.op == "Max" || node.op == "Min"); ++index) {
    if (const std::optional<double> bound = scalarOperand(graph, node, index)) {
      const bool isLower = node.op == "Max";
      rewriteAsClip(graph, node, node.inputs[1 - index], isLower ? *bound : -kNoBound,
                    isLower ? kNoBound : *bound);
    }
  }
  const std::optional<Activation> outer = clampOf(graph, &node);
  const Node* before = outer ? uses.privateProducer(node.inputs[0]) : nullptr;
  const std::optional<Activation> inner = clampOf(graph, before);
  if (!outer || !inner) {
    return;
  }
  const float low = std::max(inner->alpha, outer->alpha);
  const float high = std::min(inner->beta, outer->beta);
  if (low <= high) {
    rewriteAsClip(graph, node, before->inputs[0], low, high);
  }
}

/// Powers of 1 and 2 become Identity and Mul.
void simplifyPower(Graph& graph, const UseIndex& /*uses*/, Node& node) {
  const std::optional<double> exponent =
      node.op == "Pow" ? scalarOperand(graph, node, 1) : std::nullopt;
  if (exponent == 1) {
    rewriteAs(node, "Identity", {node.inputs[0]});
  } else if (exponent == 2) {
    rewriteAs(node, "Mul", {node.inputs[0], node.inputs[0]});
  }
}

}  // namespace

void recognizeActivations(Graph& graph, const OperatorRegistry& /*registry*/) {
  const UseIndex uses(graph);
  for (const auto rewrite : {recognizeClamp, recognizeGate, simplifyPower}) {
    for (Node& node : graph.nodes) {
      if (node.output(0) != kNoValue && graph.values[node.outputs[0]].type == kFloat32) {
        rewrite(graph, uses, node);
      }
    }
  }
}

}  // namespace linnet::passes
