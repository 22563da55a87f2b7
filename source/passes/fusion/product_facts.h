#pragma once

#include "graph/graph.h"

namespace linnet::passes {

inline constexpr int kImageRank = 4;

/// The weights of a float32 ChannelsLastConv, if it is one and they are constant.
const Constant* constantConvWeights(const Graph& graph, const Node* node);

/// The weights of a convolution of images in one group, if it is one and they are constant.
const Constant* denseConvWeights(const Graph& graph, const Node* node);

/// Whether it is such a convolution, with one tap, unit strides and no padding.
bool isPointwiseConv(const Graph& graph, const Node* node);

bool isDepthwiseConv(const Graph& graph, const Node& node);

/// Whether a list attribute is absent or holds only `value`.
bool allEqual(const Node& node, std::string_view attribute, int64_t value);

bool hasActivation(const Node& node);

/// Sets an input that may lie past the node's last.
void setInput(Node& node, int index, ValueId value);

}  // namespace linnet::passes
