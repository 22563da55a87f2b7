#include "ops/elementwise/activations.h"

#include <cmath>
#include <limits>

namespace linnet {
namespace {

using ActivationKind = Activation::Kind;

constexpr float kUnbounded = std::numeric_limits<float>::infinity();

/// Empty if the bound is not a constant number.
std::optional<float> clipBound(const Graph& graph, ValueId id, float fallback) {
  if (id == kNoValue) {
    return fallback;
  }
  const Constant* bound = graph.constant(id);
  if (bound == nullptr || bound->count() != 1 || std::isnan(bound->real(0))) {
    return std::nullopt;
  }
  return static_cast<float>(bound->real(0));
}

}  // namespace

std::optional<Activation> activationOf(std::string_view op, const Attributes& attributes) {
  if (op == "Relu") {
    return Activation{ActivationKind::kClamp, 0, kUnbounded};
  }
  if (op == "LeakyRelu") {
    return Activation{ActivationKind::kLeakyRelu, attributes.real("alpha", 0.01f)};
  }
  if (op == "HardSigmoid") {
    return Activation{ActivationKind::kHardSigmoid, attributes.real("alpha", 0.2f),
                      attributes.real("beta", 0.5f)};
  }
  if (op == "HardSwish") {
    return Activation{ActivationKind::kHardSwish, 1.0f / 6, 0.5f};
  }
  if (op == "Sigmoid") {
    return Activation{ActivationKind::kSigmoid};
  }
  if (op == "Swish") {
    return Activation{ActivationKind::kSilu, attributes.real("alpha", 1)};
  }
  if (op == "Tanh") {
    return Activation{ActivationKind::kTanh};
  }
  if (op == "Gelu") {
    const bool exact = attributes.choice("approximate", {"none", "tanh"}) == 0;
    return Activation{exact ? ActivationKind::kGelu : ActivationKind::kGeluTanh};
  }
  return std::nullopt;
}

std::optional<Activation> activationOf(const Node& node, const Graph& graph) {
  if (node.input(0) == kNoValue || graph.values[node.input(0)].type != kFloat32) {
    return std::nullopt;
  }
  if (node.op != "Clip") {
    return activationOf(node.op, node.attributes);
  }
  const std::optional<float> low = clipBound(graph, node.input(1), -kUnbounded);
  const std::optional<float> high = clipBound(graph, node.input(2), kUnbounded);
  if (!low || !high) {
    return std::nullopt;
  }
  return Activation{ActivationKind::kClamp, *low, *high};
}

Activation gateActivationOf(const Node& node) {
  return activationOf(node.op == "GeGLU" ? "Gelu" : "Swish", node.attributes)
      .value_or(Activation());
}

}  // namespace linnet
