/// What passes and lowerings need to write Reshapes of their own.
#pragma once

#include <optional>

#include "graph/attributes.h"
#include "graph/dim.h"

namespace linnet {

/// A target that gives `to` from `from`, using 0 and at most one -1. It needs cancellingCopies.
std::optional<Integers> constantReshapeTarget(const SymbolicShape& from, const SymbolicShape& to);

/// The attributes of a Reshape whose -1 follows from the sizes that are not copied, and so has a
/// meaning for an empty batch too. A model's own Reshape is refused there, and no file has these.
Attributes cancellingCopies();

}  // namespace linnet
