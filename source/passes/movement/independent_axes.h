#pragma once

#include <optional>

#include "ops/operator_registry.h"

namespace linnet::passes {

inline constexpr int64_t kReadsWhole = -1;

/// If a node with one output computes each position of `axis` apart from the others: for each
/// input, the axis of which that takes the same position, or kReadsWhole. Empty for an axis of size
/// 1, and for a Reshape whose later sizes are unknown.
std::optional<Integers> independentAxes(const Graph& graph, const OperatorRegistry& registry,
                                        const Node& node, int axis);

}  // namespace linnet::passes
