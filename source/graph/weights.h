/// The large constants of a graph, and of its subgraphs at any depth.
#pragma once

#include <cstdint>
#include <utility>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace linnet {

/// Shorter constants are shapes and scales rather than weights.
inline bool isWeight(const Constant& constant) {
  constexpr int64_t kLeastWeightCount = 256;
  return constant.count() >= kLeastWeightCount;
}

/// Equal for constants that view the same bytes.
using WeightId = std::pair<uintptr_t, size_t>;

inline WeightId weightIdOf(const Constant& constant) {
  return {reinterpret_cast<uintptr_t>(constant.blob()->address()), constant.blob()->size()};
}

/// The graph itself comes first.
void forEachGraph(const Graph& graph, FunctionRef<void(const Graph&)> visit);

/// Once for each value that is a weight.
void forEachWeight(const Graph& graph, FunctionRef<void(const Constant&)> visit);

/// Makes the weights that have equal bytes share them. With `onlyFolded`, no file is read.
void shareEqualWeights(Graph& graph, bool onlyFolded = false);

}  // namespace linnet
