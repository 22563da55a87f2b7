/// The clean-up that runs between passes, and the terms on which every pass works.
///
/// A pass keeps the nodes in an order in which they can run, and the type and shape of every value
/// true. It may leave unused nodes and Identities behind for the clean-up to remove. It does not
/// look inside subgraphs: the pipeline that calls it does.
///
/// A pass may take every node to succeed, as the graph's ShapeCheck refuses the sizes for which one
/// would not. What it writes must take all the sizes that the original did, 0 and 1 among them.
#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

struct Folding;

/// Removes nodes that no output or ShapeCheck depends on, and frees constants that nothing reads.
void removeDeadNodes(Graph& graph);

/// Points the readers of each Identity, graph outputs included, at its input.
void removeIdentities(Graph& graph);

/// Points readers at the first of the short constants that are equal, and of the nodes that compute
/// the same thing.
void removeDuplicates(Graph& graph, const OperatorRegistry& registry);

/// Folds constants, and removes identities, duplicates and dead nodes.
void cleanUp(Graph& graph, const OperatorRegistry& registry, const Folding& folding);

}  // namespace linnet::passes
