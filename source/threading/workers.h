/// How operators hand out parallel work.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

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

  /// Whether the items are one stream from memory, which is best not interrupted.
  bool streams = false;

  /// For work whose memory grows with the threads that share it.
  int mostWorkers = std::numeric_limits<int>::max();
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

  /// Throws kCancelled if the run was cancelled. Any thread of the run may call it.
  virtual void checkCancelled() const = 0;
};

/// How a loop sees a cancellation where `parallelFor` cannot: outside one, or within a single item
/// that may be long. It counts steps of work, each from a nanosecond to a few microseconds
/// long, and looks every so often. Each thread has its own.
class CancelPoll {
 public:
  explicit CancelPoll(const Workers& workers) : workers_(workers) {}

  /// Throws kCancelled, sooner or later, once the run is cancelled.
  void step(int64_t count = 1) {
    stepsLeft_ -= count;
    if (stepsLeft_ <= 0) {
      stepsLeft_ = kStepsBetweenLooks;
      workers_.checkCancelled();
    }
  }

  /// Calls `body(index)` for each index below `count`, as one step each, and keeps the counting out
  /// of the inner loop.
  template <typename Body>
  void forEach(int64_t count, const Body& body) {
    forEachStretch(count, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        body(index);
      }
    });
  }

  /// The same, with a call of `body(begin, end)` for many indices at a time: all but the last
  /// for the same power of two.
  template <typename Body>
  void forEachStretch(int64_t count, const Body& body) {
    for (int64_t begin = 0; begin < count; begin += kStepsBetweenLooks) {
      const int64_t end = std::min(begin + kStepsBetweenLooks, count);
      body(begin, end);
      step(end - begin);
    }
  }

  /// As memcpy, with a step for each byte.
  void copy(const std::byte* source, int64_t bytes, std::byte* target) {
    forEachStretch(bytes, [&](int64_t begin, int64_t end) {
      std::copy(source + begin, source + end, target + begin);
    });
  }

  /// A comparison that counts as a step, for sorts and heaps.
  template <typename Compare>
  auto counting(Compare compare) {
    return [this, compare](const auto& left, const auto& right) {
      step();
      return compare(left, right);
    };
  }

 private:
  static constexpr int64_t kStepsBetweenLooks = 4096;

  const Workers& workers_;
  int64_t stepsLeft_ = kStepsBetweenLooks;
};

/// The two must not overlap.
void copyInParallel(const std::byte* source, int64_t bytes, std::byte* target, Workers& workers);

/// Runs every loop on the calling thread.
class SerialWorkers final : public Workers {
 public:
  SerialWorkers() = default;

  /// For a part of a run, with which it is cancelled.
  explicit SerialWorkers(const Workers* run) : run_(run) {}

  int count() const override { return 1; }
  void parallelFor(const Loop& loop, LoopBody body) override;
  void checkCancelled() const override;

 private:
  const Workers* run_ = nullptr;
};

}  // namespace linnet
