/// Gives blocks of memory offsets in one arena, so that blocks live at the same time never overlap.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace linnet {

/// Live from `firstStep` to `lastStep`, both included.
struct ArenaBlock {
  int64_t bytes = 0;
  int firstStep = 0;
  int lastStep = 0;
};

struct ArenaLayout {
  std::vector<int64_t> offsets;  ///< One for each block, a multiple of kAlignment.
  int64_t bytes = 0;
  int64_t peakLive = 0;  ///< The most aligned bytes live at one step: no layout is smaller.
};

/// Refuses blocks whose sum overflows.
ArenaLayout planArena(std::span<const ArenaBlock> blocks);

}  // namespace linnet
