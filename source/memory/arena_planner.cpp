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

/// Large graphs get fewer tries: only as many as look at this many pairs of regions.
constexpr int64_t kLayoutPairBudget = 1'000'000;

/// Placing by size takes time for each pair of regions that are live together. Beyond that budget
/// and this many pairs for each region, they are placed in the order of time instead.
constexpr int64_t kMostPairsPerRegion = 64;

/// How many of the regions freed last are taken to be still in cache.
constexpr size_t kWarmRegions = 4;

/// Region indices, each after the key to sort it by.
using RegionRanking = std::vector<std::pair<int64_t, int64_t>>;

/// The gaps in an arena whose regions come and go.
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
  explicit ArenaPlanner(std::span<const ArenaRegion> regions);

  ArenaLayout plan();

 private:
  /// The regions that are not empty, by ascending key.
  template <typename Key>
  RegionRanking rankBy(Key key) const {
    RegionRanking ranking;
    ranking.reserve(regions_.size());
    for (int64_t index = 0; index < std::ssize(regions_); ++index) {
      if (regions_[index].bytes > 0) {
        ranking.emplace_back(key(regions_[index]), index);
      }
    }
    std::sort(ranking.begin(), ranking.end());
    return ranking;
  }

  /// Calls `born` and `died` with each region in the order of time, up to the last birth.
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

  /// Calls `visit` with each pair of regions that are live together.
  template <typename Visit>
  void forEachPair(Visit visit) const {
    for (auto elder = byBirth_.begin(); elder != byBirth_.end(); ++elder) {
      const int lastStep = regions_[elder->second].lastStep;
      for (auto other = elder + 1; other != byBirth_.end() && other->first <= lastStep; ++other) {
        visit(elder->second, other->second);
      }
    }
  }

  /// The other regions that are live together with this one.
  std::span<const int> neighboursOf(int64_t index) const {
    return {neighbours_.data() + firstNeighbour_[index],
            neighbours_.data() + firstNeighbour_[index + 1]};
  }

  void findNeighbours();
  ArenaLayout placeBySize();
  ArenaLayout placeByBirth() const;
  int64_t placeInOrder(const RegionRanking& order, std::vector<int64_t>& offsets) const;
  void preferWarmMemory(ArenaLayout& layout) const;

  std::vector<ArenaRegion> regions_;  ///< With aligned sizes.
  RegionRanking byBirth_;
  RegionRanking byDeath_;
  int64_t peakLive_ = 0;
  int64_t pairs_ = 0;  ///< Of regions that are live together.
  std::vector<int> neighbours_;
  std::vector<int64_t> firstNeighbour_;
};

ArenaPlanner::ArenaPlanner(std::span<const ArenaRegion> regions)
    : regions_(regions.begin(), regions.end()) {
  constexpr int64_t kPadding = kAlignment - 1;
  int64_t total = 0;
  for (ArenaRegion& region : regions_) {
    region.bytes = checkedAdd(region.bytes, kPadding) & ~kPadding;
    total = checkedAdd(total, region.bytes);
  }
  byBirth_ = rankBy([](const ArenaRegion& region) { return region.firstStep; });
  byDeath_ = rankBy([](const ArenaRegion& region) { return region.lastStep; });
  int64_t liveBytes = 0;
  int64_t liveRegions = 0;
  replay(
      [&](int64_t born) {
        pairs_ += liveRegions++;
        liveBytes += regions_[born].bytes;
        peakLive_ = std::max(peakLive_, liveBytes);
      },
      [&](int64_t dead) {
        --liveRegions;
        liveBytes -= regions_[dead].bytes;
      });
}

ArenaLayout ArenaPlanner::plan() {
  const bool crowded =
      pairs_ > std::max(kLayoutPairBudget, kMostPairsPerRegion * std::ssize(regions_));
  return crowded ? placeByBirth() : placeBySize();
}

void ArenaPlanner::findNeighbours() {
  // Each entry becomes the end of its region's list, and moves to the start as that is filled.
  firstNeighbour_.assign(regions_.size() + 1, 0);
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

/// Placing the largest regions first is usually as good as can be. When it is not, a region that
/// stuck out goes first in the next try.
ArenaLayout ArenaPlanner::placeBySize() {
  findNeighbours();
  ArenaLayout best{.offsets = {}, .bytes = INT64_MAX, .peakLive = peakLive_};
  RegionRanking order = rankBy([](const ArenaRegion& region) { return -region.bytes; });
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
      return offsets[entry.second] + regions_[entry.second].bytes - best.peakLive > slack;
    });
    // The same few regions can take turns at sticking out. Promoting one that went before them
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
  std::vector<int64_t> offsets(regions_.size());
  FreeList gaps;
  replay([&](int64_t born) { offsets[born] = gaps.take(regions_[born].bytes); },
         [&](int64_t dead) { gaps.giveBack(offsets[dead], regions_[dead].bytes); });
  return {std::move(offsets), gaps.top(), peakLive_};
}

/// Puts each region at the lowest offset where it fits. Returns the size of the whole.
int64_t ArenaPlanner::placeInOrder(const RegionRanking& order,
                                   std::vector<int64_t>& offsets) const {
  offsets.assign(regions_.size(), 0);
  std::vector<char> placed(regions_.size());
  RegionRanking obstacles;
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
      if (start - offset >= regions_[index].bytes) {
        break;
      }
      offset = std::max(offset, start + regions_[other].bytes);
    }
    offsets[index] = offset;
    placed[index] = 1;
    top = std::max(top, offset + regions_[index].bytes);
  }
  return top;
}

/// Moves regions onto memory that has just been freed, wherever that fits into the layout: writing
/// to lines that are still in cache fetches nothing.
void ArenaPlanner::preferWarmMemory(ArenaLayout& layout) const {
  std::vector<int64_t>& offsets = layout.offsets;
  size_t freed = 0;
  for (const auto& entry : byBirth_) {
    const int64_t index = entry.second;
    const ArenaRegion& region = regions_[index];
    while (byDeath_[freed].first < region.firstStep) {
      ++freed;
    }
    const auto warm = std::span(byDeath_).first(freed).last(std::min(freed, kWarmRegions));
    const auto overlap = [&](int64_t offset, int64_t other) {
      const int64_t end = std::min(offset + region.bytes, offsets[other] + regions_[other].bytes);
      return std::max<int64_t>(end - std::max(offset, offsets[other]), 0);
    };
    const auto warmth = [&](int64_t offset) {
      double sum = 0;
      for (const auto& [lastStep, other] : warm) {
        sum += static_cast<double>(overlap(offset, other)) /
               static_cast<double>(region.firstStep - lastStep);
      }
      return sum;
    };
    for (const auto& candidate : warm) {
      const int64_t offset = std::min(offsets[candidate.second], layout.bytes - region.bytes);
      if (offset != offsets[index] && warmth(offset) > warmth(offsets[index])) {
        const bool fits = std::ranges::all_of(
            neighboursOf(index), [&](int other) { return overlap(offset, other) == 0; });
        offsets[index] = fits ? offset : offsets[index];
      }
    }
  }
}

}  // namespace

ArenaLayout planArena(std::span<const ArenaRegion> regions) {
  return ArenaPlanner(regions).plan();
}

}  // namespace linnet
