#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Removes data movement that changes nothing, and merges chains of it.
void simplifyMovement(Graph& graph, const OperatorRegistry& registry);

/// Where only one position of an axis is read in the end, as a classifier reads one token, takes it
/// before the earliest matrix product that it can, so that the others are never computed.
void hoistSlices(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
