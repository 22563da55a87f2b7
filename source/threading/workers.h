/// How operators hand out parallel work.
#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace linnet {

/// Independent items, and what each costs. The cost decides whether threads are worth waking, how
/// large a chunk is, and whether slow cores get smaller shares.
struct Loop {
  int64_t count = 0;

  /// Chunks begin at multiples of this: the kernel's tile.
  int64_t grain = 1;

  /// For scalar code, count about 16 for each step, as if it filled a vector.
  double flopsPerItem = 0;
  double bytesPerItem = 0;
};

/// Computes the items from `begin` up to `end`. The result must not depend on how items are grouped
/// into calls. `worker` is below Workers::count, and no two calls of one loop have it at once.
using LoopBody = FunctionRef<void(int64_t begin, int64_t end, int worker)>;

/// One session's access to threads.
class Workers {
 public:
  virtual ~Workers() = default;

  virtual int count() const = 0;

  /// Runs a loop to its end, with the caller as worker 0. Each worker starts on a contiguous share,
  /// in worker order, and walks it upwards; so loops over the same rows keep them on the same core.
  /// Rethrows what a body throws, and throws kCancelled between chunks once the run is cancelled.
  /// A body must not start another loop.
  virtual void parallelFor(const Loop& loop, LoopBody body) = 0;

  /// Throws kCancelled if the run was cancelled. For long serial loops.
  virtual void checkCancelled() const = 0;
};

/// Runs every loop on the calling thread.
class SerialWorkers final : public Workers {
 public:
  int count() const override { return 1; }

  void parallelFor(const Loop& loop, LoopBody body) override {
    if (loop.count > 0) {
      body(0, loop.count, 0);
    }
  }

  void checkCancelled() const override {}
};

}  // namespace linnet
