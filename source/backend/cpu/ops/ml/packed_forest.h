/// A forest in the form that the CPU walks.
///
/// Which way a sample goes at a branch cannot be predicted, and a wrong guess costs as much as ten
/// steps. So a step here has no jump: it adds the outcome of one comparison to the number of the
/// left child, beside which the right one lies. Several walks then advance together and hide each
/// other's loads. A leaf leads to itself, so those that end early simply wait.
///
/// For that one comparison to serve every branch, features and splits become *keys*: integers in
/// the order of the numbers. NaN has the lowest key in one *column* of a feature and the highest in
/// another, and a branch reads the column that sends it the right way.
///
/// A few trees read few of a wide row's features, and making all its keys would take longer than
/// the walks. Such a forest has DirectNodes, which test the bits of the features themselves.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "ops/graph_builder.h"

namespace linnet::cpu {

/// Has the attributes of a `linnet.Forest`. Its inputs after the rows are arrays of the structs
/// below. If it has no columns, its nodes are DirectNodes of the rows' type.
inline constexpr std::string_view kPackedForest = "PackedForest";

enum PackedForestInput { kPackedTrees = 1, kPackedNodes, kPackedColumns, kPackedLeaves };

/// How many walks advance together. A step takes about 11 cycles and a core can start one in each,
/// but x86 has no registers for more.
inline constexpr int kForestLanes = 8;

inline constexpr uint64_t kHighestKey = 0xFFF8'0000'0000'0000;

/// Above every key. The low half of such a split is the number of the leaf's first weight.
inline constexpr uint64_t kLeafSplit = 0xFFFF'FFFF'0000'0000;

template <typename Real>
using BitsOf = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

/// Keeps the order of the numbers, with -0 just below +0. NaNs lie at both ends.
template <typename Real>
BitsOf<Real> orderedBits(Real number) {
  using Signed = std::make_signed_t<BitsOf<Real>>;
  // Negative numbers count down, so all their bits are flipped.
  const auto bits = std::bit_cast<Signed>(number);
  return bits ^ (bits >> (8 * sizeof(Real) - 1) | std::numeric_limits<Signed>::min());
}

/// Above 0 and below kHighestKey, for any number but NaN. Adding zero turns -0 into +0.
inline uint64_t keyOfNumber(double number) {
  return orderedBits(number + 0.0);
}

struct PackedTree {
  uint32_t root;
  int32_t depth;
};

struct PackedNode {
  uint64_t split;
  uint32_t keyOffset;  ///< Its column, times kForestLanes.
  uint32_t left;
};

/// A feature goes right if its `orderedBits` are among the `count` from `first` on. That range may
/// wrap round, and so take in all the NaNs. A leaf has a count of 0, and in `first` the number of
/// its first weight.
template <typename Real>
struct DirectNode {
  BitsOf<Real> first;
  BitsOf<Real> count;
  uint32_t feature;
  uint32_t left;
};

struct PackedColumn {
  int64_t feature;
  uint64_t missingKey;
};

struct PackedLeafWeight {
  double weight;
  uint32_t target;  ///< A leaf that has no weights gets one for a spare target, after the last.
  uint32_t isLast;
};

/// Rewrites a `linnet.Forest` as a PackedForest.
std::vector<ValueId> packForest(const Node& node, GraphBuilder& builder);

}  // namespace linnet::cpu
