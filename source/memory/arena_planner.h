/// Gives regions of memory offsets in one arena, so that those live at the same time never overlap.
///
/// No layout can be smaller than the most bytes that are live at one step, and finding the smallest
/// is NP-hard. The planner is greedy: it takes the regions from the largest down, and puts each at
/// the lowest offset that is free for its whole lifetime. That usually reaches the lower bound. If
/// it does not, a region that stuck out is moved to the front of the order for another try. Last,
/// regions move onto memory that has just been freed, wherever that fits, as it is still in cache.
///
/// This takes time for each pair of regions that are live together. A graph with too many pairs is
/// laid out in the order of time instead, as a best-fit allocator would do it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace linnet {

/// Live from `firstStep` to `lastStep`, both included.
struct ArenaRegion {
  int64_t bytes = 0;
  int firstStep = 0;
  int lastStep = 0;
};

struct ArenaLayout {
  std::vector<int64_t> offsets;  ///< One for each region, a multiple of kAlignment.
  int64_t bytes = 0;
  int64_t peakLive = 0;  ///< The most aligned bytes live at one step: no layout is smaller.
};

/// Refuses regions whose sum overflows.
ArenaLayout planArena(std::span<const ArenaRegion> regions);

}  // namespace linnet
