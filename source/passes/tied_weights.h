#pragma once

#include <map>

#include "graph/weights.h"
#include "ops/operator_registry.h"

namespace linnet::passes {

/// The weights of a model that several nodes read, in any of its graphs, such as an embedding table
/// that is also the output layer. To fold one of those nodes would store the weight a second time.
class TiedWeights {
 public:
  /// Adds those of a graph and its subgraphs.
  void findIn(const Graph& graph, const OperatorRegistry& registry);

  void add(const Constant& weights) { blobs_.emplace(weightIdOf(weights), weights.blob()); }
  bool contains(const Constant& weights) const { return blobs_.contains(weightIdOf(weights)); }

 private:
  std::map<WeightId, BlobPtr> blobs_;  ///< Kept alive, so that no others come to lie there.
};

}  // namespace linnet::passes
