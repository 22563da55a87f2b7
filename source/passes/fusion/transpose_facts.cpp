#include "passes/fusion/transpose_facts.h"

#include <algorithm>
#include <numeric>

namespace linnet::passes {

bool permutesAs(const Node* transpose, const Integers& permutation) {
  return transpose != nullptr &&
         std::ranges::equal(transpose->attributes.integers("perm"), permutation);
}

bool swapsLastAxes(const Node* transpose, int rank) {
  if (rank < 2) {
    return false;
  }
  Integers swap(rank);
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[rank - 2], swap[rank - 1]);
  return permutesAs(transpose, swap);
}

}  // namespace linnet::passes
