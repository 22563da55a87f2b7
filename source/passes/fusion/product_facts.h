#pragma once

#include "graph/graph.h"

namespace linnet::passes {

/// The weights of a float32 ChannelsLastConv, if it is one and they are constant.
const Constant* constantConvWeights(const Graph& graph, const Node* node);

bool isDepthwiseConv(const Graph& graph, const Node& node);

/// Whether a list attribute is absent or holds only `value`.
bool allEqual(const Node& node, std::string_view attribute, int64_t value);

bool hasActivation(const Node& node);

/// Sets an input that may lie past the node's last.
void setInput(Node& node, int index, ValueId value);

}  // namespace linnet::passes
