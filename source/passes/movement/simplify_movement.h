#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Removes data movement that changes nothing, and merges chains of it.
void simplifyMovement(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
