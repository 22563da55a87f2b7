#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ops/operator_registry.h"

namespace linnet::passes {

struct Folding {
  /// Computes each output that is present of a node whose inputs are constants. It throws a Failure
  /// if it cannot, or would need more than `memoryLimit` bytes; the node then stays.
  std::function<std::vector<Constant>(const Graph&, const Node&, int64_t memoryLimit)> evaluate;

  /// Whether a Cast or DequantizeLinear of a weight is folded, though that makes it larger.
  bool expandWeights = false;

  /// Turned off once operators are lowered, as those of a branch are not.
  bool inlineBranches = true;
};

/// Replaces by constants the values that depend only on constants and fixed sizes, unless that
/// would make them huge, and replaces an If whose condition is among them by its branch.
void foldConstants(Graph& graph, const OperatorRegistry& registry, const Folding& folding);

/// Folds constants, and removes identities, duplicates and dead nodes.
void tidy(Graph& graph, const OperatorRegistry& registry, const Folding& folding);

}  // namespace linnet::passes
