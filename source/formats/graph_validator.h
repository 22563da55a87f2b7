#pragma once

#include "graph/graph.h"
#include "ops/operator_registry.h"

namespace linnet {

/// Refuses a graph that is not well formed as ModelFile defines it, or that passes a limit. Every
/// reader's graph comes through here, in time linear in its size. What depends on the operator
/// (arity, attributes, types, shapes) is left to the operator's own rules.
void validateGraph(const Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet
