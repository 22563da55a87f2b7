#pragma once

#include <atomic>
#include <memory>

#include "system/fork.h"
#include "threading/thread_plan.h"

namespace linnet {

class Crew;
class SharedLoop;

/// The threads that any number of sessions share, each through its PoolWorkers. It replaces its
/// crew on a reset, and in a forked child at the first run.
class ThreadPool {
 public:
  explicit ThreadPool(ThreadPlan plan);

  /// Counts the caller.
  int threads() const { return threads_.load(std::memory_order_relaxed); }

  /// Runs that begin from now on get the new threads. Returns when the earlier ones have ended, so
  /// it must not be called from within one.
  void reset(ThreadPlan plan);

  /// What a run holds from `enter` to `leave`.
  struct Lease {
    std::shared_ptr<Crew> crew;
    SharedLoop* loop = nullptr;
  };

  Lease enter();
  void leave(const Lease& lease);

 private:
  ForkSafeMutex mutex_;
  ThreadPlan plan_;
  std::shared_ptr<Crew> crew_;
  int forkCount_ = forkCount();  ///< When the crew was made.
  std::atomic<int> threads_;
};

}  // namespace linnet
