/// Changes which values a graph's nodes refer to.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace linnet {

/// Replaces each id that is present by its entry in `table`.
void renumber(std::vector<ValueId>& ids, std::span<const ValueId> table);

/// The table that changes nothing.
std::vector<ValueId> identityTable(const Graph& graph);

/// Drops the values that nothing refers to, and so changes every id.
void compactValues(Graph& graph);

}  // namespace linnet
