#pragma once

#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "ops/operator_registry.h"

namespace linnet::passes {

/// Adds the values of one of an If's branches to the graph, and returns the nodes that replace it.
/// Their outputs have yet to be inferred.
std::vector<Node> inlineBranch(Graph& graph, const Node& node, std::string_view name);

/// Hands each subgraph of the graph's own nodes to `rewrite`, with all that the graph knows of its
/// inputs, and stores the result in its place.
void rewriteSubgraphs(Graph& graph, const OperatorRegistry& registry,
                      FunctionRef<void(Graph&)> rewrite);

/// What is known of a subgraph's values in every run of it, or nothing if it cannot take the shapes
/// at hand.
std::optional<std::vector<Value>> inferSubgraphValues(const Graph& graph, const Node& node,
                                                      std::string_view name,
                                                      const OperatorRegistry& registry);

}  // namespace linnet::passes
