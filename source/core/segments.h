/// Divides a graph into runs of nodes whose shapes can all be worked out before any of them runs.
#pragma once

#include <vector>

#include "ops/operator_registry.h"

namespace linnet {

/// Whether each value depends only on constants and on shapes, so that resize can compute it.
std::vector<bool> findDerivedValues(const Graph& graph, const OperatorRegistry& registry);

struct NodeRange {
  int first = 0;
  int end = 0;
};

/// A segment ends after a node whose output shapes depend on data, and before one whose shapes
/// depend on a value that the segment has yet to compute. Control flow stands alone.
std::vector<NodeRange> findSegments(const Graph& graph, const OperatorRegistry& registry,
                                    const std::vector<bool>& derived);

}  // namespace linnet
