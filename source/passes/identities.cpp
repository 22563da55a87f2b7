#include <vector>

#include "graph/renumbering.h"
#include "passes/passes.h"

namespace linnet::passes {

void removeIdentities(Graph& graph) {
  const auto isIdentity = [](const Node& node) { return std::string_view(node.op) == "Identity"; };
  std::vector<ValueId> source = identityTable(graph);
  for (Node& node : graph.nodes) {
    renumber(node.inputs, source);
    if (isIdentity(node) && node.output(0) != kNoValue) {
      source[node.outputs[0]] = node.inputs[0];
    }
  }
  renumber(graph.outputs, source);
  std::erase_if(graph.nodes, isIdentity);
}

}  // namespace linnet::passes
