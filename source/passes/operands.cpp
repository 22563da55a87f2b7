#include "passes/operands.h"

#include <cmath>
#include <utility>

namespace linnet::passes {

std::optional<double> scalarOperand(const Graph& graph, const Node& node, int index) {
  const Constant* constant = node.inputs.size() == 2 ? graph.constant(node.inputs[index]) : nullptr;
  if (constant == nullptr || constant->count() != 1 || std::isnan(constant->real(0)) ||
      constant->dims().size() > graph.rank(node.inputs[1 - index]).value_or(0)) {
    return std::nullopt;
  }
  return constant->real(0);
}

ValueId otherOperand(const Node& node, ValueId known) {
  if (node.inputs.size() != 2 || (node.inputs[0] != known && node.inputs[1] != known)) {
    return kNoValue;
  }
  return node.inputs[node.inputs[0] == known ? 1 : 0];
}

void rewriteAs(Node& node, std::string_view op, std::vector<ValueId> inputs,
               Attributes attributes) {
  node.op = op;
  node.inputs = std::move(inputs);
  node.attributes = std::move(attributes);
}

}  // namespace linnet::passes
