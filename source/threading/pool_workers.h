#pragma once

#include <atomic>
#include <memory>

#include "system/float_mode.h"
#include "system/threads.h"
#include "threading/spin_wait.h"
#include "threading/thread_pool.h"
#include "threading/workers.h"

namespace linnet {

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
