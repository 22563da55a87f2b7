/// What passes and lowerings need to find Reshapes and to write their own.
#pragma once

#include <optional>
#include <string_view>

#include "graph/attributes.h"
#include "graph/dim.h"

namespace linnet {

/// Reshape, Flatten, Squeeze or Unsqueeze: the same bytes under another shape.
inline bool isReshape(std::string_view op) {
  return op == "Reshape" || op == "Flatten" || op == "Squeeze" || op == "Unsqueeze";
}

/// A target that gives `to` from `from`, using 0 and at most one -1. It needs cancellingCopies.
std::optional<Integers> constantReshapeTarget(const SymbolicShape& from, const SymbolicShape& to);

/// The attributes of a Reshape whose -1 follows from the sizes that are not copied, and so has a
/// meaning for an empty batch too. A model's own Reshape is refused there, and no file has these.
Attributes cancellingCopies();

}  // namespace linnet
