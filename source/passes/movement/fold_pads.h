#pragma once

#include <optional>

#include "graph/graph.h"

namespace linnet::passes {

/// What a Pad adds to each axis of its input.
struct PadAmounts {
  Dims before;
  Dims after;
};

/// Empty for an unknown rank, or amounts that are not constant.
std::optional<PadAmounts> constantPadAmounts(const Graph& graph, const Node& pad);

/// Moves a constant Pad into the padding of the convolution or pool after it, where that is exact.
void foldPads(Graph& graph);

}  // namespace linnet::passes
