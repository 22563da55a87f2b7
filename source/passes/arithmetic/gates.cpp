#include <cmath>
#include <numbers>

#include "ops/elementwise/fused_activation.h"
#include "passes/arithmetic/arithmetic_rewrites.h"
#include "passes/arithmetic/operands.h"
#include "passes/arithmetic/polynomial.h"

namespace linnet::passes {
namespace {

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

}  // namespace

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

}  // namespace linnet::passes
