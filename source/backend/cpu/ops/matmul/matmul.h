#pragma once

#include <span>
#include <string_view>

#include "backend/cpu/product/layer.h"

namespace linnet::cpu {

/// Matrix products of the node's first input, with a layer for each output. Their weights are
/// matrices, and all take one kernel.
inline constexpr std::string_view kSiblingMatMuls = "SiblingMatMuls";

/// For such layers, or for one of any kind.
Task planMatMulLayers(Context& context, std::span<const NodeLayer> given);

}  // namespace linnet::cpu
