/// Reading and replacing the operands of arithmetic nodes.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace linnet::passes {

/// Input `index` of a node with two inputs, if it is one constant number that adds no axes to the
/// other input.
std::optional<double> scalarOperand(const Graph& graph, const Node& node, int index);

/// The input of a node with two inputs that is not `known`, or kNoValue if neither is `known`.
ValueId otherOperand(const Node& node, ValueId known);

/// Keeps the node's name and outputs.
void rewriteAs(Node& node, std::string_view op, std::vector<ValueId> inputs,
               Attributes attributes = {});

}  // namespace linnet::passes
