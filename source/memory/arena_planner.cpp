#include "memory/arena_planner.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"

namespace linnet {
namespace {

/// The first few tries aim at 1/32 above the live peak. The rest settle for a tenth.
constexpr int kAmbitiousLayoutAttempts = 6;
constexpr int kMostLayoutAttempts = 100;

/// Large graphs get fewer tries: only as many as look at this many pairs of blocks.
constexpr int64_t kLayoutPairBudget = 1'000'000;

/// Placing by size takes time for each pair of blocks that are live together. Beyond that budget
/// and this many pairs for each block, they are placed by birth instead.
constexpr int64_t kMostPairsPerBlock = 64;

/// How many of the blocks freed last are taken to be still in cache.
constexpr size_t kWarmBlocks = 4;

/// Block indices, each after the key to sort it by.
using BlockRanking = std::vector<std::pair<int64_t, int64_t>>;

/// The gaps in an arena whose blocks come and go.
class FreeList {
 public:
  int64_t top() const { return top_; }

  /// From the smallest gap that is large enough, or else at the top.
  int64_t take(int64_t bytes) {
    if (const auto best = bySize_.lower_bound({bytes, 0}); best != bySize_.end()) {
      const auto [size, offset] = *best;
      remove(byOffset_.find(offset));
      if (size > bytes) {
        add(offset + bytes, size - bytes);
      }
      return offset;
    }
    const int64_t offset = absorbGapBefore(top_);
    top_ = offset + bytes;
    return offset;
  }

  void giveBack(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (const auto next = byOffset_.find(end); next != byOffset_.end()) {
      end += next->second;
      remove(next);
    }
    const int64_t start = absorbGapBefore(offset);
    add(start, end - start);
  }

 private:
  using Gaps = std::map<int64_t, int64_t>;

  void add(int64_t offset, int64_t bytes) {
    byOffset_.emplace(offset, bytes);
    bySize_.emplace(bytes, offset);
  }

  void remove(Gaps::iterator gap) {
    bySize_.erase({gap->second, gap->first});
    byOffset_.erase(gap);
  }

  /// Removes the gap that ends at `end`, if there is one, and returns where the free space began.
  int64_t absorbGapBefore(int64_t end) {
    auto gap = byOffset_.lower_bound(end);
    if (gap == byOffset_.begin()) {
      return end;
    }
    const auto [start, bytes] = *--gap;
    if (start + bytes != end) {
      return end;
    }
    remove(gap);
    return start;
  }

  Gaps byOffset_;
  std::set<std::pair<int64_t, int64_t>> bySize_;
  int64_t top_ = 0;
};

class ArenaPlanner {
 public:
  explicit ArenaPlanner(std::span<const ArenaBlock> blocks);

  ArenaLayout plan();

 private:
  /// The blocks that are not empty, by ascending key.
  template <typename Key>
  BlockRanking rankBy(Key key) const {
    BlockRanking ranking;
    ranking.reserve(blocks_.size());
    for (int64_t index = 0; index < std::ssize(blocks_); ++index) {
      if (blocks_[index].bytes > 0) {
        ranking.emplace_back(key(blocks_[index]), index);
      }
    }
    std::sort(ranking.begin(), ranking.end());
    return ranking;
  }

  /// Calls `born` and `died` with each block in the order of time, up to the last birth.
  template <typename Born, typename Died>
  void replay(Born born, Died died) const {
    auto dying = byDeath_.begin();
    for (const auto& [step, index] : byBirth_) {
      for (; dying->first < step; ++dying) {
        died(dying->second);
      }
      born(index);
    }
  }

  /// Calls `visit` with each pair of blocks that are live together.
  template <typename Visit>
  void forEachPair(Visit visit) const {
    for (auto elder = byBirth_.begin(); elder != byBirth_.end(); ++elder) {
      const int lastStep = blocks_[elder->second].lastStep;
      for (auto other = elder + 1; other != byBirth_.end() && other->first <= lastStep; ++other) {
        visit(elder->second, other->second);
      }
    }
  }

  /// The other blocks that are live together with this one.
  std::span<const int> neighboursOf(int64_t index) const {
    return {neighbours_.data() + firstNeighbour_[index],
            neighbours_.data() + firstNeighbour_[index + 1]};
  }

  void findNeighbours();
  ArenaLayout placeBySize();
  ArenaLayout placeByBirth() const;
  int64_t placeInOrder(const BlockRanking& order, std::vector<int64_t>& offsets) const;
  void preferWarmMemory(ArenaLayout& layout) const;

  std::vector<ArenaBlock> blocks_;  ///< With aligned sizes.
  BlockRanking byBirth_;
  BlockRanking byDeath_;
  int64_t peakLive_ = 0;
  int64_t pairs_ = 0;  ///< Of blocks that are live together.
  std::vector<int> neighbours_;
  std::vector<int64_t> firstNeighbour_;
};

ArenaPlanner::ArenaPlanner(std::span<const ArenaBlock> blocks)
    : blocks_(blocks.begin(), blocks.end()) {
  constexpr int64_t kPadding = kAlignment - 1;
  int64_t total = 0;
  for (ArenaBlock& block : blocks_) {
    block.bytes = checkedAdd(block.bytes, kPadding) & ~kPadding;
    total = checkedAdd(total, block.bytes);
  }
  byBirth_ = rankBy([](const ArenaBlock& block) { return block.firstStep; });
  byDeath_ = rankBy([](const ArenaBlock& block) { return block.lastStep; });
  int64_t liveBytes = 0;
  int64_t liveBlocks = 0;
  replay(
      [&](int64_t born) {
        pairs_ += liveBlocks++;
        liveBytes += blocks_[born].bytes;
        peakLive_ = std::max(peakLive_, liveBytes);
      },
      [&](int64_t dead) {
        --liveBlocks;
        liveBytes -= blocks_[dead].bytes;
      });
}

ArenaLayout ArenaPlanner::plan() {
  const bool crowded =
      pairs_ > std::max(kLayoutPairBudget, kMostPairsPerBlock * std::ssize(blocks_));
  return crowded ? placeByBirth() : placeBySize();
}

void ArenaPlanner::findNeighbours() {
  // Each entry becomes the end of its block's list, and moves to the start as that is filled.
  firstNeighbour_.assign(blocks_.size() + 1, 0);
  forEachPair([&](int64_t one, int64_t other) {
    ++firstNeighbour_[one];
    ++firstNeighbour_[other];
  });
  std::partial_sum(firstNeighbour_.begin(), firstNeighbour_.end(), firstNeighbour_.begin());
  neighbours_.resize(firstNeighbour_.back());
  forEachPair([&](int64_t one, int64_t other) {
    neighbours_[--firstNeighbour_[one]] = static_cast<int>(other);
    neighbours_[--firstNeighbour_[other]] = static_cast<int>(one);
  });
}

/// Placing the largest blocks first is usually as good as can be. When it is not, a block that
/// stuck out goes first in the next try.
ArenaLayout ArenaPlanner::placeBySize() {
  findNeighbours();
  ArenaLayout best{.offsets = {}, .bytes = INT64_MAX, .peakLive = peakLive_};
  BlockRanking order = rankBy([](const ArenaBlock& block) { return -block.bytes; });
  std::vector<int64_t> offsets;
  for (int attempt = 0; attempt < kMostLayoutAttempts; ++attempt) {
    const int64_t bytes = placeInOrder(order, offsets);
    if (bytes <= best.bytes) {
      best.bytes = bytes;
      best.offsets = offsets;
    }
    const bool ambitious = attempt < kAmbitiousLayoutAttempts;
    const int64_t slack = best.peakLive / (ambitious ? 32 : 10);
    if (best.bytes - best.peakLive <= slack ||
        (attempt + 1) * std::ssize(neighbours_) > kLayoutPairBudget) {
      break;
    }
    auto promoted = std::find_if(order.begin(), order.end(), [&](const auto& entry) {
      return offsets[entry.second] + blocks_[entry.second].bytes - best.peakLive > slack;
    });
    // The same few blocks can take turns at sticking out. Promoting one that went before them
    // breaks the cycle.
    if (!ambitious && attempt % 3 == 0) {
      promoted = order.begin() + attempt % (promoted - order.begin() + 1);
    }
    std::rotate(order.begin(), promoted, promoted + 1);
  }
  preferWarmMemory(best);
  return best;
}

/// As an allocator would while the plan runs. It wastes more, but takes n log n.
ArenaLayout ArenaPlanner::placeByBirth() const {
  std::vector<int64_t> offsets(blocks_.size());
  FreeList gaps;
  replay([&](int64_t born) { offsets[born] = gaps.take(blocks_[born].bytes); },
         [&](int64_t dead) { gaps.giveBack(offsets[dead], blocks_[dead].bytes); });
  return {std::move(offsets), gaps.top(), peakLive_};
}

/// Puts each block at the lowest offset where it fits. Returns the size of the whole.
int64_t ArenaPlanner::placeInOrder(const BlockRanking& order, std::vector<int64_t>& offsets) const {
  offsets.assign(blocks_.size(), 0);
  std::vector<char> placed(blocks_.size());
  BlockRanking obstacles;
  int64_t top = 0;
  for (const auto& [key, index] : order) {
    obstacles.clear();
    for (const int other : neighboursOf(index)) {
      if (placed[other] != 0) {
        obstacles.emplace_back(offsets[other], other);
      }
    }
    std::sort(obstacles.begin(), obstacles.end());
    int64_t offset = 0;
    for (const auto& [start, other] : obstacles) {
      if (start - offset >= blocks_[index].bytes) {
        break;
      }
      offset = std::max(offset, start + blocks_[other].bytes);
    }
    offsets[index] = offset;
    placed[index] = 1;
    top = std::max(top, offset + blocks_[index].bytes);
  }
  return top;
}

/// Moves blocks onto memory that has just been freed, wherever that fits into the layout: writing
/// to lines that are still in cache fetches nothing.
void ArenaPlanner::preferWarmMemory(ArenaLayout& layout) const {
  std::vector<int64_t>& offsets = layout.offsets;
  size_t freed = 0;
  for (const auto& entry : byBirth_) {
    const int64_t index = entry.second;
    const ArenaBlock& block = blocks_[index];
    while (byDeath_[freed].first < block.firstStep) {
      ++freed;
    }
    const auto warm = std::span(byDeath_).first(freed).last(std::min(freed, kWarmBlocks));
    const auto overlap = [&](int64_t offset, int64_t other) {
      const int64_t end = std::min(offset + block.bytes, offsets[other] + blocks_[other].bytes);
      return std::max<int64_t>(end - std::max(offset, offsets[other]), 0);
    };
    const auto warmth = [&](int64_t offset) {
      double sum = 0;
      for (const auto& [lastStep, other] : warm) {
        sum += static_cast<double>(overlap(offset, other)) /
               static_cast<double>(block.firstStep - lastStep);
      }
      return sum;
    };
    for (const auto& candidate : warm) {
      const int64_t offset = std::min(offsets[candidate.second], layout.bytes - block.bytes);
      if (offset != offsets[index] && warmth(offset) > warmth(offsets[index])) {
        const bool fits = std::ranges::all_of(
            neighboursOf(index), [&](int other) { return overlap(offset, other) == 0; });
        offsets[index] = fits ? offset : offsets[index];
      }
    }
  }
}

}  // namespace

ArenaLayout planArena(std::span<const ArenaBlock> blocks) {
  return ArenaPlanner(blocks).plan();
}

}  // namespace linnet
