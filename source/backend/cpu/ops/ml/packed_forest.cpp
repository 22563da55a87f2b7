#include "backend/cpu/ops/ml/packed_forest.h"

#include <cmath>
#include <map>
#include <numeric>

#include "ops/ml/forest.h"

namespace linnet::cpu {
namespace {

ValueId addPackedTable(GraphBuilder& builder, const void* data, size_t bytes) {
  const std::span span(static_cast<const std::byte*>(data), bytes);
  return builder.constant({kUInt64, {std::ssize(span) / sizeOf(kUInt64)}, Blob::copyOf(span)});
}

template <typename Entry>
ValueId addPackedTable(GraphBuilder& builder, const std::vector<Entry>& entries, size_t count) {
  return addPackedTable(builder, entries.data(), count * sizeof(Entry));
}

/// Returns the table, and changes each of the forest's `leafStarts` to its place there. Zeros are
/// left out of sums: most leaves of a random forest hold one class, and list all the others too.
ValueId packLeaves(Forest& forest, GraphBuilder& builder) {
  const bool keepsZeros = forest.aggregate >= Forest::Aggregate::kMin;
  std::vector<PackedLeafWeight> packed(forest.weights.size() + forest.leafStarts.size());
  int32_t count = 0;
  for (size_t leaf = 0; leaf + 1 < forest.leafStarts.size(); ++leaf) {
    const int32_t first = count;
    packed[first].target = static_cast<uint32_t>(forest.targetCount);
    for (int32_t index = forest.leafStarts[leaf]; index < forest.leafStarts[leaf + 1]; ++index) {
      if (keepsZeros || forest.weights[index] != 0) {
        packed[count++] = {forest.weights[index], static_cast<uint32_t>(forest.targets[index]), 0};
      }
    }
    count = std::max(count, first + 1);
    packed[count - 1].isLast = 1;
    forest.leafStarts[leaf] = first;
  }
  return addPackedTable(builder, packed, count);
}

/// The same nodes, in the same places.
template <typename Real>
ValueId addDirectNodes(GraphBuilder& builder, const Forest& forest,
                       const std::vector<PackedNode>& nodes) {
  constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  std::vector<DirectNode<Real>> direct(nodes.size());
  std::ranges::transform(nodes, direct.begin(), [&](const PackedNode& node) -> DirectNode<Real> {
    if (node.split >= kLeafSplit) {
      return {static_cast<uint32_t>(node.split), 0, 0, node.left};
    }
    const Forest::Branch& branch = forest.branches[node.left / 2];
    const double split = forest.splits[node.left / 2] + 0.0;
    const auto nearest = static_cast<Real>(split);
    const auto lowest = orderedBits(-kInfinity);
    const auto first =
        std::isnan(split) ? lowest : orderedBits(nearest) + (nearest > split ? 0 : 1);
    const auto end = branch.missingGoesLeft != 0 ? orderedBits(kInfinity) + 1 : lowest;
    // No count can say that every value goes right.
    const bool takesAll = first == lowest && end == lowest;
    return {first, end - first, static_cast<uint32_t>(branch.feature),
            node.left + (takesAll ? 1 : 0)};
  });
  return addPackedTable(builder, direct, direct.size());
}

}  // namespace

/// The children of branch `i` are nodes `2 i` and `2 i + 1`, and the roots follow them all. A child
/// that several branches share is repeated, but what lies under it is not.
std::vector<ValueId> packForest(const Node& node, GraphBuilder& builder) {
  Forest forest = Forest::of(builder.graph(), node);
  const std::vector<int32_t> depths = forest.checkedDepths();
  const ValueId leaves = packLeaves(forest, builder);

  const size_t firstRoot = 2 * forest.branches.size();
  std::vector<PackedTree> trees(depths.size());
  std::vector<PackedNode> nodes(firstRoot + trees.size());
  std::vector<PackedColumn> columns(forest.branches.size());
  std::map<int64_t, int64_t> columnNumbers;
  for (uint32_t place = 0; place < nodes.size(); ++place) {
    Forest::Child child = 0;
    if (place >= firstRoot) {
      child = forest.roots[place - firstRoot];
      trees[place - firstRoot] = {place, depths[place - firstRoot]};
    } else {
      const Forest::Branch& parent = forest.branches[place / 2];
      child = place % 2 == 0 ? parent.left : parent.right;
    }
    if (child < 0) {
      nodes[place] = {kLeafSplit | static_cast<uint32_t>(forest.leafStarts[~child]), 0, place};
      continue;
    }
    const Forest::Branch& branch = forest.branches[child];
    const bool missingGoesLeft = branch.missingGoesLeft != 0;
    const int64_t column = columnNumbers
                               .try_emplace(missingGoesLeft ? ~branch.feature : branch.feature,
                                            std::ssize(columnNumbers))
                               .first->second;
    columns[column] = {branch.feature, missingGoesLeft ? 0 : kHighestKey};
    const double split = forest.splits[child];
    nodes[place] = {std::isnan(split) ? 0 : keyOfNumber(split),
                    static_cast<uint32_t>(column * kForestLanes), 2 * static_cast<uint32_t>(child)};
  }
  // On Zen 5, keys repay their making if a row has two steps for each column.
  const int64_t steps = std::accumulate(depths.begin(), depths.end(), int64_t{0});
  const bool hasKeys = !columnNumbers.empty() && 2 * std::ssize(columnNumbers) <= steps;
  const auto addDirect =
      builder.type(node.inputs[0]) == kFloat64 ? addDirectNodes<double> : addDirectNodes<float>;
  const ValueId nodeTable =
      hasKeys ? addPackedTable(builder, nodes, nodes.size()) : addDirect(builder, forest, nodes);
  return {
      builder.add(kPackedForest,
                  {node.inputs[0], addPackedTable(builder, trees, trees.size()), nodeTable,
                   addPackedTable(builder, columns, hasKeys ? columnNumbers.size() : 0), leaves},
                  node.attributes)};
}

}  // namespace linnet::cpu
