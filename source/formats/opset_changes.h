#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace linnet {

/// Writes out the defaults that a node had under `opset` and that ONNX has changed since opset 27.
/// Both ONNX and `.lnn` files need this, as a `.lnn` file has the opset of the release that wrote
/// it.
void keepOldDefaults(Node& node, int64_t opset);

}  // namespace linnet
