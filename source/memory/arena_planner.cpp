#include "memory/arena_planner.h"

#include <algorithm>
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

/// How many of the blocks freed last are taken to be still in cache.
constexpr size_t kWarmBlocks = 4;

/// Block indices, each after the key to sort it by.
using BlockRanking = std::vector<std::pair<int64_t, int64_t>>;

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

  /// Calls `visit` with each other block that is live together with this one.
  template <typename Visit>
  void forEachNeighbour(int64_t index, Visit visit) {
    const ArenaBlock& block = blocks_[index];
    for (size_t group = 0; group < lastStepOfGroup_.size(); ++group) {
      if (lastStepOfGroup_[group] < block.firstStep) {
        continue;
      }
      const size_t end = std::min((group + 1) * kGroupSize, byBirth_.size());
      for (size_t rank = group * kGroupSize; rank < end; ++rank) {
        const auto [firstStep, other] = byBirth_[rank];
        if (firstStep > block.lastStep) {
          return;
        }
        if (other != index && blocks_[other].lastStep >= block.firstStep) {
          ++pairsSeen_;
          visit(other);
        }
      }
    }
  }

  int64_t peakLive() const;
  int64_t placeInOrder(const BlockRanking& order, std::vector<int64_t>& offsets);
  void preferWarmMemory(ArenaLayout& layout);

  /// `byBirth_` is searched in groups, most of which died too early to need a closer look.
  static constexpr size_t kGroupSize = 16;

  std::vector<ArenaBlock> blocks_;  ///< With aligned sizes.
  BlockRanking byBirth_;
  BlockRanking byDeath_;
  std::vector<int> lastStepOfGroup_;
  int64_t pairsSeen_ = 0;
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
  lastStepOfGroup_.resize((byBirth_.size() + kGroupSize - 1) / kGroupSize);
  for (size_t rank = 0; rank < byBirth_.size(); ++rank) {
    int& last = lastStepOfGroup_[rank / kGroupSize];
    last = std::max(last, blocks_[byBirth_[rank].second].lastStep);
  }
}

/// Placing the largest blocks first is usually as good as can be. When it is not, a block that
/// stuck out goes first in the next try.
ArenaLayout ArenaPlanner::plan() {
  ArenaLayout best{.offsets = {}, .bytes = INT64_MAX, .peakLive = peakLive()};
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
    if (best.bytes - best.peakLive <= slack || pairsSeen_ > kLayoutPairBudget) {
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

int64_t ArenaPlanner::peakLive() const {
  int64_t live = 0;
  int64_t peak = 0;
  auto dying = byDeath_.begin();
  for (const auto& [step, index] : byBirth_) {
    for (; dying->first < step; ++dying) {
      live -= blocks_[dying->second].bytes;
    }
    live += blocks_[index].bytes;
    peak = std::max(peak, live);
  }
  return peak;
}

/// Puts each block at the lowest offset where it fits. Returns the size of the whole.
int64_t ArenaPlanner::placeInOrder(const BlockRanking& order, std::vector<int64_t>& offsets) {
  offsets.assign(blocks_.size(), 0);
  std::vector<char> placed(blocks_.size());
  BlockRanking obstacles;
  int64_t top = 0;
  for (const auto& [key, index] : order) {
    obstacles.clear();
    forEachNeighbour(index, [&](int64_t other) {
      if (placed[other] != 0) {
        obstacles.emplace_back(offsets[other], other);
      }
    });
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
void ArenaPlanner::preferWarmMemory(ArenaLayout& layout) {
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
        bool fits = true;
        forEachNeighbour(index, [&](int64_t other) { fits = fits && overlap(offset, other) == 0; });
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
