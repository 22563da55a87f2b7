/// Walks the trees of a PackedForest.
///
/// Rows go in *groups* of kForestLanes, which walk one tree together. Rows that fill no group each
/// walk that many trees at once instead. A block of rows meets a few trees at a time, so that those
/// stay in the cache. If there are few blocks, the trees are also divided into *parts* for threads
/// to share, and the parts' sums are added afterwards. That depends on the shape alone.

#include "ops/ml/forest.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/ml/packed_forest.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using Lanes = std::array<uint32_t, kForestLanes>;

/// Missing values come at random, so this must not become a jump.
uint64_t keyOf(double value, uint64_t missingKey) {
  const uint64_t isMissing = std::isnan(value) ? UINT64_MAX : 0;
  return (keyOfNumber(value) & ~isMissing) | (missingKey & isMissing);
}

/// Takes each lane from its node down to a leaf. With a `kKeyStep` of 1 each lane reads a row of
/// its own, and with 0 they all read the same.
template <int kKeyStep>
[[gnu::always_inline]] inline void descend(const PackedNode* nodes, const uint64_t* keys,
                                           int32_t depth, Lanes& lanes, CancelPoll& poll) {
  // Looking for the end costs part of a step and a wrong guess, so the last few are just taken.
  constexpr int32_t kStepsBetweenLooks = 2;
  constexpr int32_t kFirstSteps = 8;
  for (int32_t steps = std::min(depth, kFirstSteps); steps > 0;) {
    depth -= steps;
    for (; steps > 0; --steps) {
#pragma GCC unroll 8
      for (int lane = 0; lane < kForestLanes; ++lane) {
        const PackedNode& node = nodes[lanes[lane]];
        lanes[lane] = node.left + (node.split < (keys + lane * kKeyStep)[node.keyOffset] ? 1 : 0);
      }
    }
    if (depth == 0) {
      return;
    }
    uint64_t common = kLeafSplit;
#pragma GCC unroll 8
    for (const uint32_t lane : lanes) {
      common &= nodes[lane].split;
    }
    steps = common == kLeafSplit ? 0 : std::min(depth, kStepsBetweenLooks);
    poll.step();
  }
}

/// A step on DirectNodes waits for a wide row, far from the core. So many more advance together,
/// and each asks for the feature that it will need next.
constexpr int64_t kDirectWalks = 32;

template <typename Real>
struct DirectWalk {
  const DirectNode<Real>* node;
  const Real* row;
};

template <typename Real>
void descendDirectly(const DirectNode<Real>* nodes, std::span<DirectWalk<Real>> walks,
                     CancelPoll& poll) {
  const auto isAtLeaf = [&](const DirectWalk<Real>& walk) {
    return walk.node == nodes + walk.node->left;
  };
  while (!std::ranges::all_of(walks, isAtLeaf)) {
    poll.step(kDirectWalks);
#pragma GCC unroll 4
    for (auto& [node, row] : walks) {
      const bool goesRight = orderedBits(row[node->feature]) - node->first < node->count;
      node = nodes + (node->left + (goesRight ? 1 : 0));
      __builtin_prefetch(row + node->feature);
    }
  }
}

std::span<const PackedTree> someTrees(std::span<const PackedTree> trees, int64_t first,
                                      int64_t most) {
  return trees.subspan(first, std::min(most, std::ssize(trees) - first));
}

class ForestTask {
 public:
  explicit ForestTask(Context& context);

  void operator()(const RunContext& run) const;

 private:
  /// What a worker needs to take one block of rows through some trees.
  struct Block {
    const PackedNode* nodes;  ///< Or DirectNodes.
    const PackedLeafWeight* leaves;
    const PackedColumn* columns;
    const void* values;
    const uint64_t* keys;  ///< [group][column][lane]
    double* sums;          ///< [row][target], with the spare target.
    int64_t rows;
  };

  void computeKeys(const Block& block, uint64_t* keys) const;
  template <typename Real>
  void walkOnValues(const Block& block, std::span<const PackedTree> trees, CancelPoll& poll) const;
  void walkOnKeys(const Block& block, std::span<const PackedTree> trees, CancelPoll& poll) const;
  void walkGroups(const Block& block, std::span<const PackedTree> trees, CancelPoll& poll) const;
  void walkRow(const Block& block, int64_t row, std::span<const PackedTree> trees,
               CancelPoll& poll) const;
  void storeRows(const RunContext& run, const double* sums, int64_t firstRow, int64_t rows) const;

  bool picksExtreme() const { return aggregate_ >= Forest::Aggregate::kMin; }

  /// An extreme starts as NaN, which stands for no weight yet.
  double combine(double sum, double weight) const {
    if (!picksExtreme()) [[likely]] {
      return sum + weight;
    }
    const bool isBetter = aggregate_ == Forest::Aggregate::kMin ? weight < sum : weight > sum;
    return isBetter || std::isnan(sum) ? weight : sum;
  }

  void addLeaf(const Block& block, uint64_t firstWeight, double* sums) const {
    const PackedLeafWeight* entry = block.leaves + static_cast<uint32_t>(firstWeight);
    do {
      sums[entry->target] = combine(sums[entry->target], entry->weight);
    } while (entry++->isLast == 0);
  }

  Forest::Aggregate aggregate_;
  bool hasDoubles_;
  int64_t rows_;
  int64_t features_;
  int64_t sumsPerRow_;
  int64_t trees_;
  int64_t columns_;
  int64_t blockRows_;
  int64_t treesAtOnce_;
  int64_t partTrees_;
  int64_t parts_;
  Loop loop_;
  Scratch<uint64_t> keys_;
  Scratch<double> sums_;  ///< A block's for each worker, or with several parts [part][row][target].
};

ForestTask::ForestTask(Context& context)
    : aggregate_(static_cast<Forest::Aggregate>(context.attributes().integer("aggregate"))),
      hasDoubles_(context.input(0).type == kFloat64),
      rows_(context.input(0).dims[0]),
      features_(context.input(0).dims[1]),
      sumsPerRow_(context.output(0).dims[1] + 1),
      trees_(context.input(kPackedTrees).bytes() / int64_t{sizeof(PackedTree)}),
      columns_(context.input(kPackedColumns).bytes() / int64_t{sizeof(PackedColumn)}) {
  // A taller block fetches large trees less often, but its keys should stay in the second cache.
  constexpr int64_t kBlockWords = 16 << 10;
  constexpr int64_t kMostBlockRows = 1024;
  constexpr int64_t kCachedTreeBytes = 16 << 10;
  constexpr int64_t kEnoughItems = 16;
  constexpr int64_t kLeastPartTrees = 2 * kForestLanes;
  constexpr double kFlopsPerWalk = 256;
  const int64_t fitting = std::min(kBlockWords / (columns_ + sumsPerRow_), kMostBlockRows);
  blockRows_ = roundUp(std::max<int64_t>(std::min(fitting, rows_), 1), kForestLanes);
  const int64_t blocks = std::max<int64_t>(ceilDivide(rows_, blockRows_), 1);
  const int64_t nodeBytes = std::max<int64_t>(context.input(kPackedNodes).bytes(), 1);
  treesAtOnce_ = std::max<int64_t>(kCachedTreeBytes * trees_ / nodeBytes, 1);
  partTrees_ = roundUp(ceilDivide(trees_ + 1, ceilDivide(kEnoughItems, blocks)), kLeastPartTrees);
  parts_ = std::max<int64_t>(ceilDivide(trees_, partTrees_), 1);

  keys_ = context.workerScratch<uint64_t>(blockRows_ * columns_);
  sums_ = parts_ > 1 ? context.scratch<double>(elementCount(Dims{parts_, rows_, sumsPerRow_}))
                     : context.workerScratch<double>(blockRows_ * sumsPerRow_);
  const int64_t walks = std::min(blockRows_, rows_) * (std::min(partTrees_, trees_) + 1);
  loop_ = {.count = blocks * parts_, .flopsPerItem = kFlopsPerWalk * static_cast<double>(walks)};
}

void ForestTask::computeKeys(const Block& block, uint64_t* keys) const {
  const std::span columns(block.columns, columns_);
  const auto convert = [&, stride = features_, rows = block.rows](const auto* values) {
    for (int64_t row = 0; row < rows; row += kForestLanes) {
      const int64_t lanes = std::min<int64_t>(rows - row, kForestLanes);
      for (const auto [feature, missingKey] : columns) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
          keys[lane] = keyOf(values[(row + lane) * stride + feature], missingKey);
        }
        keys += kForestLanes;
      }
    }
  };
  hasDoubles_ ? convert(static_cast<const double*>(block.values))
              : convert(static_cast<const float*>(block.values));
}

template <typename Real>
void ForestTask::walkOnValues(const Block& block, std::span<const PackedTree> trees,
                              CancelPoll& poll) const {
  const auto* nodes = reinterpret_cast<const DirectNode<Real>*>(block.nodes);
  DirectWalk<Real> walks[kDirectWalks];
  double* sums[kDirectWalks];
  for (int64_t row = 0; !trees.empty();) {
    int64_t count = 0;
    while (count < kDirectWalks && !trees.empty()) {
      const DirectNode<Real>* root = nodes + trees[0].root;
      for (const int64_t end = std::min(block.rows, row + kDirectWalks - count); row < end; ++row) {
        walks[count] = {root, static_cast<const Real*>(block.values) + row * features_};
        sums[count++] = block.sums + row * sumsPerRow_;
      }
      if (row == block.rows) {
        row = 0;
        trees = trees.subspan(1);
      }
    }
    poll.step(count);
    descendDirectly(nodes, std::span(walks, count), poll);
    for (int64_t walk = 0; walk < count; ++walk) {
      addLeaf(block, walks[walk].node->first, sums[walk]);
    }
  }
}

void ForestTask::walkGroups(const Block& block, std::span<const PackedTree> trees,
                            CancelPoll& poll) const {
  for (int64_t row = 0; row + kForestLanes <= block.rows; row += kForestLanes) {
    poll.step(std::ssize(trees));
    for (const PackedTree& tree : trees) {
      Lanes lanes;
      lanes.fill(tree.root);
      descend<1>(block.nodes, block.keys + row * columns_, tree.depth, lanes, poll);
      const Lanes leaves = lanes;  // A copy, so that the walk keeps its own in registers.
#pragma GCC unroll 1
      for (int lane = 0; lane < kForestLanes; ++lane) {
        addLeaf(block, block.nodes[leaves[lane]].split, block.sums + (row + lane) * sumsPerRow_);
      }
    }
  }
}

void ForestTask::walkRow(const Block& block, int64_t row, std::span<const PackedTree> trees,
                         CancelPoll& poll) const {
  const uint64_t* keys = block.keys + (row - row % kForestLanes) * columns_ + row % kForestLanes;
  for (size_t first = 0; first < trees.size(); first += kForestLanes) {
    poll.step();
    const size_t count = std::min<size_t>(kForestLanes, trees.size() - first);
    Lanes lanes;
    int32_t depth = 0;
    for (size_t lane = 0; lane < kForestLanes; ++lane) {
      const PackedTree& tree = trees[first + std::min(lane, count - 1)];
      lanes[lane] = tree.root;
      depth = std::max(depth, tree.depth);
    }
    descend<0>(block.nodes, keys, depth, lanes, poll);
    const Lanes leaves = lanes;
#pragma GCC unroll 1
    for (size_t lane = 0; lane < count; ++lane) {
      addLeaf(block, block.nodes[leaves[lane]].split, block.sums + row * sumsPerRow_);
    }
  }
}

void ForestTask::walkOnKeys(const Block& block, std::span<const PackedTree> trees,
                            CancelPoll& poll) const {
  const int64_t grouped = block.rows - block.rows % kForestLanes;
  for (int64_t first = 0; grouped > 0 && first < std::ssize(trees); first += treesAtOnce_) {
    walkGroups(block, someTrees(trees, first, treesAtOnce_), poll);
  }
  for (int64_t row = grouped; row < block.rows; ++row) {
    walkRow(block, row, trees, poll);
  }
}

void ForestTask::storeRows(const RunContext& run, const double* sums, int64_t firstRow,
                           int64_t rows) const {
  const int64_t targets = sumsPerRow_ - 1;
  std::byte* const output = run.output(0);
  for (int64_t target = 0; target < targets; ++target) {
    for (int64_t row = 0; row < rows; ++row) {
      const double* first = sums + row * sumsPerRow_ + target;
      double sum = *first;
      for (int64_t part = 1; part < parts_; ++part) {
        sum = combine(sum, first[part * rows_ * sumsPerRow_]);
      }
      if (aggregate_ == Forest::Aggregate::kAverage) {
        sum /= static_cast<double>(trees_);
      } else if (picksExtreme() && std::isnan(sum)) {
        sum = 0;
      }
      const int64_t index = (firstRow + row) * targets + target;
      if (hasDoubles_) {
        reinterpret_cast<double*>(output)[index] = sum;
      } else {
        reinterpret_cast<float*>(output)[index] = static_cast<float>(sum);
      }
    }
  }
}

void ForestTask::operator()(const RunContext& run) const {
  const std::span all(run.input<PackedTree>(kPackedTrees), trees_);
  run.parallelFor(loop_, [&](int64_t begin, int64_t end, int worker) {
    CancelPoll poll(run.workers());
    for (int64_t item = begin; item < end; ++item) {
      const int64_t part = item % parts_;
      const int64_t firstRow = item / parts_ * blockRows_;
      const int64_t firstSum = parts_ > 1 ? (part * rows_ + firstRow) * sumsPerRow_ : 0;
      const Block block{.nodes = run.input<PackedNode>(kPackedNodes),
                        .leaves = run.input<PackedLeafWeight>(kPackedLeaves),
                        .columns = run.input<PackedColumn>(kPackedColumns),
                        .values = run.input(0) + firstRow * features_ * (hasDoubles_ ? 8 : 4),
                        .keys = run.scratch(keys_, worker),
                        .sums = run.scratch(sums_, worker) + firstSum,
                        .rows = std::min(blockRows_, rows_ - firstRow)};
      if (columns_ > 0 && (item == begin || part == 0)) {
        computeKeys(block, run.scratch(keys_, worker));
      }
      std::fill_n(block.sums, block.rows * sumsPerRow_, picksExtreme() ? std::nan("") : 0);
      const std::span trees = someTrees(all, part * partTrees_, partTrees_);
      if (columns_ > 0) {
        walkOnKeys(block, trees, poll);
      } else {
        hasDoubles_ ? walkOnValues<double>(block, trees, poll)
                    : walkOnValues<float>(block, trees, poll);
      }
      if (parts_ == 1) {
        storeRows(run, block.sums, firstRow, block.rows);
      }
    }
  });
  if (parts_ > 1) {
    storeRows(run, run.scratch(sums_), 0, rows_);
  }
}

Task planForest(Context& context) {
  return ForestTask(context);
}

}  // namespace

void addForest(CreatorRegistry& registry) {
  registry.lower(kForest, packForest);
  registry.define(kPackedForest, {.inputs = {kPackedLeaves + 1}, .shapes = forestShapes});
  registry.add(kPackedForest, {.plan = planForest, .types = {kFloat32, kFloat64}});
}

}  // namespace linnet::cpu
