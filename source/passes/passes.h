/// Graph rewrites, one to a file. Each keeps the nodes in a runnable order and the facts of every
/// value true, and may leave unused nodes behind for removeDeadNodes. None looks inside subgraphs:
/// the pipeline that calls them does.
///
/// A pass may take every node to succeed, as the graph's ShapeCheck refuses the sizes for which one
/// would not. What it writes must take all the sizes that the original did, 0 and 1 among them.
#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

// Cleaning up.

/// Removes nodes that no output or ShapeCheck depends on, and frees constants that nothing reads.
void removeDeadNodes(Graph& graph);

/// Points the readers of each Identity, graph outputs included, at its input.
void removeIdentities(Graph& graph);

/// Points readers at the first of the short constants that are equal, and of the nodes that compute
/// the same thing.
void removeDuplicates(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
