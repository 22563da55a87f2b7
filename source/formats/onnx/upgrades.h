#pragma once

#include <cstdint>
#include <string_view>

#include "formats/onnx/open_graph.h"

namespace linnet::onnx {

/// The operator that has replaced a retired one or does its whole job, or else the operator itself.
std::string_view currentName(std::string_view op);

/// Rewrites a node of ONNX's own domain so that under the newest opset it means what it meant under
/// `opset`. Any nodes that must run before it are appended to `graph`; the node itself is not.
void upgradeNode(Node& node, int64_t opset, OpenGraph& graph);

}  // namespace linnet::onnx
