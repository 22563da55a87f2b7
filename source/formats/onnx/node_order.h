#pragma once

#include "formats/onnx/model_proto.h"

namespace linnet::onnx {

/// Puts each node after those whose outputs it or its subgraphs read, and otherwise keeps the
/// file's order. Refuses a cycle. Sets the graph's `outerNames`, and needs those of its subgraphs.
void sortNodes(GraphProto& graph);

}  // namespace linnet::onnx
