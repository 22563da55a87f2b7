#pragma once

#include "base/function_ref.h"
#include "ops/operator_registry.h"

namespace linnet::passes {

/// Rewrites every node that `runs` declines as more general operators, until none is left, and
/// refuses those that have no such form. `cleanUp` is called after each round that changed
/// something.
void lowerOperators(Graph& graph, const OperatorRegistry& registry,
                    FunctionRef<bool(const Node&)> runs, FunctionRef<void(Graph&)> cleanUp);

}  // namespace linnet::passes
