/// The CPU's forms of ONNX's pools.
#pragma once

#include <string_view>

namespace linnet::cpu {

/// A pool over [N, ..., C], with ONNX's attributes and a `reduction` of "max", "average" or "sum".
inline constexpr std::string_view kChannelsLastPool = "ChannelsLastPool";

/// ONNX's MaxPool in its own layout, for when the indices are wanted or the type is float64.
inline constexpr std::string_view kIndexedMaxPool = "IndexedMaxPool";

}  // namespace linnet::cpu
