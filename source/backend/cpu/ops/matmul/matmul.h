#pragma once

#include <span>
#include <string_view>

#include "backend/cpu/product/layer.h"

namespace linnet::cpu {

/// Matrix products of the node's first input, with a layer for each output. Their weights are
/// matrices, and all take one kernel.
inline constexpr std::string_view kSiblingMatMuls = "SiblingMatMuls";

/// Of that operator, or 1 for a matrix product on its own. It is 0 for any other node.
int matMulLayerCount(const Node& node);
Attributes matMulLayerAttributes(const Node& node, int layer);

/// For such layers, or for one of any kind.
Task planMatMulLayers(Context& context, std::span<const NodeLayer> given);

}  // namespace linnet::cpu
