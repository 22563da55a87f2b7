#pragma once

#include "graph/graph.h"
#include "ops/operator_registry.h"

namespace linnet {

/// Refuses a graph that is not well formed as ModelFile defines it, that passes a limit, or that
/// gives a built-in operator an attribute, input or output which it does not declare. Every
/// reader's graph comes through here, in time linear in its size. Types and shapes are left to the
/// operators' own rules.
void validateGraph(const Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet
