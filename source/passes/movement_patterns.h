#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Removes data movement that changes nothing, and merges chains of it.
void simplifyMovement(Graph& graph, const OperatorRegistry& registry);

/// Where only one position of an axis is read in the end, as a classifier reads one token, takes it
/// before the earliest product that it can, so that the others are never computed.
void hoistPicks(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
