#include <optional>

#include "graph/use_index.h"
#include "ops/movement/reshape.h"
#include "passes/movement/movement_rewrites.h"

namespace linnet::passes {
namespace {

/// Whether a node only reshapes, to a shape whose every size is accounted for.
bool isSureReshape(const Graph& graph, const Node& node) {
  if (node.op != "Reshape" && node.op != "Flatten" && node.op != "Squeeze" &&
      node.op != "Unsqueeze") {
    return false;
  }
  const ValueId list = node.input(1);
  const std::optional<SymbolicShape>& from = graph.values[node.inputs[0]].shape;
  const std::optional<SymbolicShape>& to = graph.values[node.outputs[0]].shape;
  return (list == kNoValue || graph.values[list].constant || graph.values[list].elements) && from &&
         to && elementCount(*from) == elementCount(*to);
}

}  // namespace

void mergeReshapes(Graph& graph) {
  const UseIndex uses(graph);
  for (Node& node : graph.nodes) {
    if (!isSureReshape(graph, node)) {
      continue;
    }
    const SymbolicShape to = *graph.values[node.outputs[0]].shape;
    const auto readFrom = [&](ValueId source) {
      const auto target = constantReshapeTarget(*graph.values[source].shape, to);
      if (target) {
        node.op = "Reshape";
        node.attributes = cancellingCopies();
        node.inputs = {source, graph.addConstant(Constant::ofIntegers(*target))};
      }
      return target.has_value();
    };
    // The producer was visited before, so it already reads the start of the chain.
    const Node* producer = uses.producer(node.inputs[0]);
    const bool merged =
        producer != nullptr && isSureReshape(graph, *producer) && readFrom(producer->inputs[0]);
    if (!merged && node.op == "Reshape" && graph.constant(node.inputs[1]) == nullptr) {
      readFrom(node.inputs[0]);
    }
  }
}

}  // namespace linnet::passes
