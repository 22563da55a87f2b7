/// Decides how many workers a loop is worth, and which part each starts with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "threading/thread_plan.h"
#include "threading/workers.h"

namespace linnet {

/// How one loop is cut up. A tile is `grain` items, and a share is a run of tiles, which workers
/// claim in units. It has no padding and is small, as it is copied between cores for every loop.
struct Division {
  static constexpr int kMaxUnits = 64;

  int64_t count = 0;
  int64_t grain = 1;
  int64_t tiles = 0;

  /// The most tiles in one call of the body, so that a cancellation is seen soon.
  int32_t tilesPerCall = 1;

  int16_t workers = 1;
  uint8_t unitsPerShare = 1;
  bool weighted = false;

  /// Calls `body` on a run of tiles for as long as `proceed` returns true.
  template <typename Proceed>
  void run(LoopBody body, int64_t firstTile, int64_t endTile, int worker, Proceed proceed) const {
    while (firstTile < endTile && proceed()) {
      const int64_t next = firstTile + std::min<int64_t>(tilesPerCall, endTile - firstTile);
      body(firstTile * grain, next == tiles ? count : next * grain, worker);
      firstTile = next;
    }
  }
};

class WorkDivider {
 public:
  explicit WorkDivider(const ThreadPlan& plan);

  /// As for a single thread. The loop must not be empty.
  static Division keepWhole(const Loop& loop);

  Division divide(const Loop& loop) const;

  /// The first tile of a worker's share. With `worker` one past the last, the end of the loop.
  int64_t shareStart(const Division& division, int worker) const;

 private:
  /// For each thread and one more, the sum of the weights before it.
  std::vector<double> weightBefore_;
  double computeBoundIntensity_;
};

}  // namespace linnet
