/// Where one run posts its loops, one after another, for workers to help with.
///
/// A loop never waits for a worker to arrive: whatever is unclaimed, the caller does itself. What a
/// short loop costs is the cache lines that move between cores, so there are few. The caller writes
/// the whole loop into one line. Each worker has one more, for its claims and its finished work,
/// which needs no reset because claims carry the loop's number.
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
  struct Posting {
    Division division;
    LoopBody body;
  };

  using PostingWords = std::array<uint64_t, sizeof(Posting) / sizeof(uint64_t)>;

  /// What is left of a share. Its owner takes from the front, and others from the back.
  struct Unclaimed {
    uint64_t loop : 48;
    uint64_t front : 8;
    uint64_t back : 8;
  };

  struct alignas(kFalseSharingBytes) Share {
    std::atomic<Unclaimed> unclaimed{};

    /// By this worker, from any share, over all loops. Its release publishes the body's results.
    std::atomic<uint64_t> finishedTiles = 0;
    std::atomic<bool> busy = false;

    /// The last loop in which this worker found nothing left. No other thread reads it, and it has
    /// a line to itself so that polling it never misses the cache.
    alignas(kFalseSharingBytes) uint64_t exhaustedLoop = 0;
  };

  struct Tiles {
    int64_t first = 0;
    int64_t end = 0;
  };

  /// Empty if that loop is over.
  std::optional<Posting> readPosting(uint64_t loop) const;

  /// These give no tiles if there are none left, or the loop is over.
  Tiles claim(const Division& division, uint64_t loop, int worker);
  Tiles claimFrom(const Division& division, uint64_t loop, int owner, bool fromFront);

  void execute(const Posting& posting, Tiles tiles, int worker);

  /// A sequence lock: `loop_` is 0 while the posting is rewritten, and then the next number.
  alignas(kFalseSharingBytes) std::atomic<uint64_t> loop_ = 0;
  std::array<std::atomic<uint64_t>, std::tuple_size_v<PostingWords>> posting_{};

  /// Read by all, and rarely written.
  alignas(kFalseSharingBytes) const WorkDivider& divider_;
  std::vector<Share> shares_;
  const std::atomic<bool>* cancelled_ = nullptr;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;  ///< Written by whoever sets `failed_`.

  /// The caller's alone.
  alignas(kFalseSharingBytes) uint64_t postedLoops_ = 0;
  uint64_t postedTiles_ = 0;
};

}  // namespace linnet
