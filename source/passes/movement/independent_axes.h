#pragma once

#include <optional>

#include "ops/operator_registry.h"

namespace linnet::passes {

inline constexpr int64_t kReadsWhole = -1;

/// A matrix product or an attention, whose time goes with its number of rows.
bool multipliesRows(const Node& node);

/// Says whether a node with one output computes each position of `axis` apart from the others. If
/// so, it gives for each input the axis that runs along with it, or kReadsWhole. It gives nothing
/// for an axis of size 1, or for a Reshape whose later sizes are unknown.
std::optional<Integers> independentAxes(const Graph& graph, const OperatorRegistry& registry,
                                        const Node& node, int axis);

}  // namespace linnet::passes
