#include "passes/quantized/node_rewriter.h"

namespace linnet::passes {

void NodeRewriter::sweep(FunctionRef<void(const Node&)> visit) {
  replacements_.assign(graph().values.size(), kNoValue);
  const std::vector<Node> nodes = takeNodes();
  for (const Node& node : nodes) {
    const ValueId output = node.output(0);
    nameNodes(node.name);
    if (output != kNoValue && replacements_[output] == kNoValue) {
      visit(node);
    }
    if (output != kNoValue && replacements_[output] != kNoValue) {
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) {
          replace(id, replacements_[id]);
        }
      }
    } else {
      graph().nodes.push_back(node);
    }
  }
}

void NodeRewriter::substitute(ValueId original, ValueId replacement) {
  replacements_[original] = replacement;
}

}  // namespace linnet::passes
