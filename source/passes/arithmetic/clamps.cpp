#include <algorithm>
#include <limits>

#include "ops/elementwise/fused_activation.h"
#include "passes/arithmetic/arithmetic_rewrites.h"
#include "passes/arithmetic/operands.h"

namespace linnet::passes {
namespace {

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

}  // namespace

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

}  // namespace linnet::passes
