#pragma once

#include "graph/graph.h"

namespace linnet {

/// For each axis of a Transpose's output, the input's axis. Refuses what is not a permutation.
Dims permutationOf(const Attributes& attributes, int rank);

template <typename T>
AxisVector<T> permuted(const AxisVector<T>& items, const Dims& permutation) {
  AxisVector<T> result;
  for (const int64_t axis : permutation) {
    result.pushBack(items[axis]);
  }
  return result;
}

/// The SpaceToDepth or DepthToSpace of an image, as a Transpose of a finer shape.
struct BlockShuffle {
  Dims sizes;
  Dims permutation;
};

BlockShuffle depthToSpaceShuffle(const Attributes& attributes, const Dims& input);
BlockShuffle spaceToDepthShuffle(const Attributes& attributes, const Dims& input);

/// Whether there is a Transpose, and it lists this permutation.
bool permutesAs(const Node* transpose, const Integers& permutation);

bool swapsLastAxes(const Node* transpose, int rank);

}  // namespace linnet
