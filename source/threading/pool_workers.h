#pragma once

#include <atomic>
#include <memory>

#include "platform/affinity.h"
#include "platform/float_mode.h"
#include "threading/workers.h"

namespace linnet {

class Crew;
class SharedLoop;
class ThreadPool;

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

  void runAlone(const Loop& loop, LoopBody body) const;

  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<Crew> crew_;  ///< Set, like `loop_`, within a scope.
  SharedLoop* loop_ = nullptr;
  bool usedThreads_ = false;

  /// Every worker reads it for each chunk, so it keeps clear of what the caller writes.
  alignas(64) std::atomic<bool> cancelled_ = false;
};

/// Surrounds a run, and the packing before it. It forgets an earlier `cancel`, flushes denormals,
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
