#pragma once

#include "base/aligned_bytes.h"
#include "graph/graph.h"

namespace linnet {

/// The bytes of a tensor whose `elements` are all known, so that it need not be computed. Otherwise
/// null, as also when an element does not fit the type.
AlignedBytes knownElementBytes(const ValueFacts& facts);

}  // namespace linnet
