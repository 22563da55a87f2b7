#pragma once

#include "graph/dim.h"

namespace linnet {

/// The shape that a Reshape to `target` gives: -1 is inferred, and 0 copies the input's size unless
/// `allowZero`. Refuses a target that provably cannot fit.
SymbolicShape reshapedShape(const SymbolicShape& input, const SymbolicShape& target,
                            bool allowZero);

}  // namespace linnet
