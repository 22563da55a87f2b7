#pragma once

#include "graph/graph.h"

namespace linnet::passes {

/// Whether there is a Transpose, and it lists this permutation.
bool permutesAs(const Node* transpose, const Integers& permutation);

bool swapsLastAxes(const Node* transpose, int rank);

}  // namespace linnet::passes
