/// Makes the nodes of an older `.lnn` file mean today what they meant when it was written.
#pragma once

#include "graph/graph.h"
#include "ops/operator_registry.h"

namespace linnet::lnn {

/// The writer of version 1 copied all of a node's attributes, and its reader ignored those that it
/// did not know. This drops them, whether they are still unknown or have gained a meaning since.
/// Custom operators keep all of theirs.
void migrateFromVersion1(Node& node, const OperatorRegistry& registry);

}  // namespace linnet::lnn
