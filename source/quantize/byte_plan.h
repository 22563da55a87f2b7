#pragma once

#include <span>
#include <vector>

#include "quantize/layers.h"

namespace linnet::quantizer {

/// Which activations of a statically quantised graph become bytes. Every layer reads bytes. What a
/// convolution gives stays in bytes through the sums, pools and activations that lead to the next
/// layer. Matrix products give floats, which is more accurate in a transformer and no slower.
struct BytePlan {
  BytePlan(Graph& graph, std::span<const Layer> layers);

  /// By value: whether all its readers see it rounded, and not only the layers among them.
  std::vector<bool> stored;

  /// By value: the one whose range it takes. That is itself, unless it only selects from another.
  std::vector<ValueId> rangeSource;

  /// The values whose ranges are needed.
  std::vector<ValueId> measured;
};

}  // namespace linnet::quantizer
