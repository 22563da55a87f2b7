/// The pool of threads that a runtime owns, and the way in which a session uses it.
#pragma once

#include <atomic>
#include <memory>

#include "system/float_mode.h"
#include "system/fork.h"
#include "system/threads.h"
#include "threading/spin_wait.h"
#include "threading/thread_plan.h"
#include "threading/workers.h"

namespace linnet {

class ThreadTeam;
class SharedLoop;

/// The threads that any number of sessions share, each through its PoolWorkers. It replaces its
/// team on a reset, and in a forked child at the first run.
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
    std::shared_ptr<ThreadTeam> team;
    SharedLoop* loop = nullptr;
  };

  Lease enter();
  void leave(const Lease& lease);

 private:
  ForkSafeMutex mutex_;
  ThreadPlan plan_;
  std::shared_ptr<ThreadTeam> team_;
  int forkCount_ = forkCount();  ///< When the team was made.
  std::atomic<int> threads_;
};

/// One session's use of a thread pool. Outside a RunScope, loops run on the caller alone.
class PoolWorkers final : public Workers {
 public:
  explicit PoolWorkers(std::shared_ptr<ThreadPool> pool);

  /// Follows a reset of the pool, but never changes within a RunScope. Plans hold scratch for each
  /// worker, so compare it with a plan's once the scope is open.
  int count() const override;

  void parallelFor(const Loop& loop, LoopBody body) override;
  void checkCancelled() const override;

  /// Cancels the RunScope that is open, if any. Any thread may call it.
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }

 private:
  friend class RunScope;

  std::shared_ptr<ThreadPool> pool_;
  ThreadPool::Lease lease_;  ///< Empty outside a scope.

  /// The most workers that a loop of this run, or of the last one, was shared among.
  int widestLoop_ = 1;

  /// Every worker reads it for each chunk, so it keeps clear of what the caller writes.
  alignas(kFalseSharingBytes) std::atomic<bool> cancelled_ = false;
};

/// Surrounds a run, and the packing before it. It forgets an earlier `cancel`, sets the float mode,
/// binds the caller and wakes the workers; at its end the caller has its flags and affinity back.
/// Once a pool has served as many runs at once, it allocates nothing. An inner scope on the same
/// workers does nothing.
class RunScope {
 public:
  explicit RunScope(PoolWorkers& workers);
  RunScope(const RunScope&) = delete;
  RunScope& operator=(const RunScope&) = delete;
  ~RunScope();

  /// Whether the calling thread is inside any.
  static bool isOpen();

 private:
  PoolWorkers& workers_;
  bool outermost_;
  FloatModeScope floatMode_;
  AffinityScope affinity_;
};

}  // namespace linnet
