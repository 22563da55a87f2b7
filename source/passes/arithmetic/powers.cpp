#include "passes/arithmetic/arithmetic_rewrites.h"
#include "passes/arithmetic/operands.h"

namespace linnet::passes {

void simplifyPower(Graph& graph, const UseIndex& /*uses*/, Node& node) {
  const std::optional<double> exponent =
      node.op == "Pow" ? scalarOperand(graph, node, 1) : std::nullopt;
  if (exponent == 1) {
    rewriteAs(node, "Identity", {node.inputs[0]});
  } else if (exponent == 2) {
    rewriteAs(node, "Mul", {node.inputs[0], node.inputs[0]});
  }
}

}  // namespace linnet::passes
