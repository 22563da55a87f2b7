/// Runs a node whose inputs are constants, for constant folding.
#pragma once

#include <cstdint>
#include <vector>

#include "core/backend.h"
#include "ops/operator_registry.h"

namespace linnet {

/// A graph of just this node, whose outputs are those of the node that are present.
Graph isolateNode(const Graph& graph, const Node& node);

/// The outputs of a graph that has no inputs, and whose every node the backend runs.
std::vector<Constant> evaluateGraph(Graph graph, const OperatorRegistry& registry,
                                    HostBackend& backend, int64_t memoryLimit);

}  // namespace linnet
