#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Removes the nodes that move data without changing it, merges chains of Reshapes and of Slices,
/// and moves Pads into the convolutions and pools that read them.
void simplifyMovement(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
