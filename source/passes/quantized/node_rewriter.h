#pragma once

#include "base/function_ref.h"
#include "graph/use_index.h"
#include "ops/graph_builder.h"

namespace linnet::passes {

/// One sweep over a graph that replaces values. Its index describes the graph as it was.
class NodeRewriter : public GraphBuilder, public UseIndex {
 public:
  NodeRewriter(Graph& graph, const OperatorRegistry& registry)
      : GraphBuilder(graph, registry), UseIndex(graph) {}

  /// Calls `visit` on each node in turn, and then keeps the node unless its outputs are replaced.
  void sweep(FunctionRef<void(const Node&)> visit);

  /// Replaces an output of the node being visited, or of a later one. Replace all of them or none.
  void substitute(ValueId original, ValueId replacement);

 private:
  std::vector<ValueId> replacements_;
};

}  // namespace linnet::passes
