#pragma once

#include "graph/graph.h"

namespace linnet::mnn {

/// Replaces the graph's last node with a constant, if it gives a few integers that are known.
///
/// MNN's converter computes axes and the bounds of slices from ranks, in long chains of int32
/// arithmetic. The ranks of later tensors depend on them, and translation needs those ranks, so
/// this cannot wait for constant folding.
void foldLastNode(Graph& graph);

}  // namespace linnet::mnn
