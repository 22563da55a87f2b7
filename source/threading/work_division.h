/// Decides how many workers a loop is worth, and which part each starts with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "threading/thread_plan.h"
#include "threading/workers.h"

namespace linnet {

/// How one loop is cut up. Items are handed out in whole grains, of `grain` items each. A share is
/// the range of grains that one worker starts with, and is claimed in units of several grains. The
/// struct has no padding and is small, as it is copied between cores for every loop.
struct Division {
  static constexpr int kMaxUnits = 64;

  int64_t count = 0;
  int64_t grain = 1;
  int64_t grains = 0;

  /// The most grains in one call of the body, so that a cancellation is seen soon.
  int32_t grainsPerCall = 1;

  int16_t workers = 1;
  uint8_t unitsPerShare = 1;
  bool weighted = false;

  /// Calls `body` on a range of grains for as long as `proceed` returns true.
  template <typename Proceed>
  void run(LoopBody body, int64_t firstGrain, int64_t endGrain, int worker, Proceed proceed) const {
    while (firstGrain < endGrain && proceed()) {
      const int64_t next = firstGrain + std::min<int64_t>(grainsPerCall, endGrain - firstGrain);
      body(firstGrain * grain, next == grains ? count : next * grain, worker);
      firstGrain = next;
    }
  }
};

class WorkDivider {
 public:
  explicit WorkDivider(const ThreadPlan& plan);

  /// As for a single thread. The loop must not be empty.
  static Division keepWhole(const Loop& loop);

  Division divide(const Loop& loop) const;

  /// The first grain of a worker's share. With `worker` one past the last, the end of the loop.
  int64_t shareStart(const Division& division, int worker) const;

 private:
  /// For each thread and one more, the sum of the weights before it.
  std::vector<double> weightBefore_;
  double computeBoundIntensity_;
  bool hasEqualCores_ = true;
};

}  // namespace linnet
