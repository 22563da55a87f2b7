#pragma once

#include <string_view>

#include "graph/dim.h"

namespace linnet {

/// An internal operator: two float32 inputs of one shape, alternating along the last axis.
inline constexpr std::string_view kInterleave = "Interleave";

/// The size of one of a Split's `count` pieces when no sizes are listed: the last may be smaller.
Dim evenPieceSize(const Dim& total, int count, int piece);

}  // namespace linnet
