#include <algorithm>
#include <vector>

#include "ops/control/shape_check.h"
#include "passes/passes.h"

namespace linnet::passes {

void removeDeadNodes(Graph& graph) {
  std::vector<char> needed(graph.values.size());
  const auto need = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id != kNoValue) {
        needed[id] = 1;
      }
    }
  };
  need(graph.outputs);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op == kShapeCheck ||
        std::any_of(node->outputs.begin(), node->outputs.end(),
                    [&](ValueId id) { return id != kNoValue && needed[id] != 0; })) {
      need(node->inputs);
    } else {
      node->outputs.clear();
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
  for (size_t id = 0; id < needed.size(); ++id) {
    if (needed[id] == 0) {
      graph.values[id].constant.reset();
    }
  }
}

}  // namespace linnet::passes
