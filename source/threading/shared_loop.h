/// Work stealing: how the threads of a team share out one loop.
///
/// A fixed division wastes time whenever one thread is slower than planned, because it is on a
/// small core, was asleep, or lost its CPU to another program. A single queue of small pieces would
/// balance the work, but every thread would fight for its cache line, and rows would move to
/// another core with each operator. So each worker starts with a contiguous share of its own, and
/// claims pieces from the front of it. Once that is empty, it steals pieces from the back of the
/// others' shares, which is the part that their owners would have reached last.
///
/// A claim is one compare-and-swap on the share's remaining range, so each grain is claimed exactly
/// once. The caller is worker 0 and steals like the rest. A loop therefore never waits for a worker
/// to arrive, only for claims that are under way, and it is finished when the workers' counts of
/// finished grains add up to all that were posted.
///
/// What a short loop costs is the cache lines that move between cores, so there are few. The caller
/// writes the whole loop into one line, and each worker has one more for its share. Shares are
/// never reset: each carries the number of the loop in which it was last claimed from, and one with
/// an older number counts as full. A worker that arrives late sees a newer number or an empty
/// range, and takes nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "threading/spin_wait.h"
#include "threading/work_division.h"

namespace linnet {

/// Where one run posts its loops, one after another, for workers to help with.
class SharedLoop {
 public:
  SharedLoop(const WorkDivider& divider, int workers) : divider_(divider), shares_(workers) {}

  /// Calls of the body stop once this flag is set. Only between loops.
  void watch(const std::atomic<bool>& cancelled) { cancelled_ = &cancelled; }

  /// The caller's side, in order: it posts a loop, works until all of it is claimed, waits until it
  /// is finished, and rethrows what a body threw.
  void post(const Division& division, LoopBody body);
  void work(const Division& division, LoopBody body);
  bool finished() const;
  void rethrowFailure();

  /// Whether the loop is waiting for this worker. Only a hint.
  bool waitsFor(int worker) const { return shares_[worker].busy.load(std::memory_order_relaxed); }

  /// A worker's side: does one claim's worth of the posted loop. False if there was nothing to do.
  bool help(int worker);

 private:
  struct PostedLoop {
    Division division;
    LoopBody body;
  };

  using PostedWords = std::array<uint64_t, sizeof(PostedLoop) / sizeof(uint64_t)>;

  /// What is left of a share. Its owner takes from the front, and others from the back.
  struct Unclaimed {
    uint64_t loop : 48;
    uint64_t front : 8;
    uint64_t back : 8;
  };

  struct alignas(kFalseSharingBytes) Share {
    std::atomic<Unclaimed> unclaimed{};

    /// By this worker, from any share, over all loops. Its release publishes the body's results.
    std::atomic<uint64_t> finishedGrains = 0;
    std::atomic<bool> busy = false;

    /// The last loop in which this worker found nothing left. No other thread reads it, and it has
    /// a line to itself so that polling it never misses the cache.
    alignas(kFalseSharingBytes) uint64_t exhaustedLoop = 0;
  };

  struct Grains {
    int64_t first = 0;
    int64_t end = 0;
  };

  /// Empty if that loop is over.
  std::optional<PostedLoop> readPosted(uint64_t loop) const;

  /// These give no grains if there are none left, or the loop is over.
  Grains claim(const Division& division, uint64_t loop, int worker);
  Grains claimFrom(const Division& division, uint64_t loop, int owner, bool fromFront);

  void execute(const PostedLoop& posted, Grains grains, int worker);

  /// A sequence lock: `loop_` is 0 while `posted_` is rewritten, and then the next number.
  alignas(kFalseSharingBytes) std::atomic<uint64_t> loop_ = 0;
  std::array<std::atomic<uint64_t>, std::tuple_size_v<PostedWords>> posted_{};

  /// Read by all, and rarely written.
  alignas(kFalseSharingBytes) const WorkDivider& divider_;
  std::vector<Share> shares_;
  const std::atomic<bool>* cancelled_ = nullptr;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;  ///< Written by whoever sets `failed_`.

  /// The caller's alone.
  alignas(kFalseSharingBytes) uint64_t postedLoops_ = 0;
  uint64_t postedGrains_ = 0;
};

}  // namespace linnet
