/// Takes out the freedoms that ONNX allows in writing a node, whatever its opset.
#pragma once

#include "formats/onnx/open_graph.h"

namespace linnet::onnx {

/// The value of a Constant node.
Constant constantOf(const Node& node, const Graph& graph);

/// Drops the absent inputs and outputs that end a node's lists, gives a value to every output of
/// an operator whose outputs are counted, drops the attributes that mean nothing, and checks
/// those that name a type.
void normalizeNode(Node& node, const OperatorDefinition& definition, OpenGraph& graph);

}  // namespace linnet::onnx
