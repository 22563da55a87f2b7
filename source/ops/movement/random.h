#pragma once

#include "graph/graph.h"

namespace linnet {

/// Whether a Dropout is known not to be training, so that it passes its input on.
bool isInferenceDropout(const Node& node, const Graph& graph);

}  // namespace linnet
