/// The nodes whose weights can be quantised.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace linnet::quantizer {

struct Layer {
  size_t node = 0;
  std::string name{};
  int weightInput = 1;

  /// Axes of the weights: of the outputs, and of the inputs that each output sums.
  int channelAxis = 0;
  int depthAxis = 1;

  /// Whether the backend can run it in integers, unlike a table or a transposed convolution.
  bool multipliesBytes = true;

  bool keepsFloat = false;
};

/// In the graph's order.
std::vector<Layer> findLayers(const Graph& graph);

/// Merges each BatchNormalization into the convolution before it, so that what is quantised is what
/// will run. It leaves unused nodes behind.
void foldBatchNorms(Graph& graph);

}  // namespace linnet::quantizer
