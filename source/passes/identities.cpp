#include <vector>

#include "graph/renumbering.h"
#include "passes/passes.h"

namespace linnet::passes {

void removeIdentities(Graph& graph) {
  // Exporters leave casts to the same type wherever the model's code guards its precision.
  const auto isIdentity = [&](const Node& node) {
    const bool casts = node.op == "Cast" || node.op == "CastLike";
    return node.op == "Identity" ||
           (casts && node.output(0) != kNoValue &&
            graph.values[node.inputs[0]].type != kUndefined &&
            graph.values[node.inputs[0]].type == graph.values[node.outputs[0]].type);
  };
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
