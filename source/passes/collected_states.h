#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// A scripted loop often collects its results as `all = cat([all, new])`. Each iteration then has a
/// new shape to plan for, and copies all that came before. If the body does nothing else with such
/// a state, or only reads single positions as `all[-1]` does, it becomes a sequence, which is
/// joined once after the Loop.
///
/// This runs before a graph has its ShapeCheck, which would read the state. It needs none, as
/// joining the sequence refuses the same shapes as the Concats did.
void collectStatesInSequences(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
