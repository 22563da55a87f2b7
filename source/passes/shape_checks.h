#pragma once

#include "passes/constant_folding.h"

namespace linnet::passes {

/// Gives a graph as it was read a ShapeCheck, if any of its nodes might refuse the sizes of a run,
/// so that later passes may take every node to succeed. Folds constants first, to have fewer
/// doubts.
void addShapeCheck(Graph& graph, const OperatorRegistry& registry, const Folding& folding);

}  // namespace linnet::passes
