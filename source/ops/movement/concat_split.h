#pragma once

#include "graph/dim.h"

namespace linnet {

/// The size of one of a Split's `count` pieces when no sizes are listed: the last may be smaller.
Dim evenPieceSize(const Dim& total, int count, int piece);

}  // namespace linnet
