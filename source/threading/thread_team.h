#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "system/threads.h"
#include "threading/shared_loop.h"
#include "threading/thread_plan.h"
#include "threading/work_division.h"

namespace linnet {

/// The running threads of one ThreadPlan.
///
/// Several sessions may run at once. Each open run has a SharedLoop, on which its caller works, and
/// every worker goes round those loops and takes one claim from each, so runs share the workers
/// fairly. A worker that finds nothing spins for a while, as waking a thread takes longer than many
/// loops do, and then sleeps until a caller wakes it.
class ThreadTeam {
 public:
  explicit ThreadTeam(const ThreadPlan& plan);
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ~ThreadTeam();

  /// Counts the caller.
  int size() const { return static_cast<int>(members_.size()); }

  const WorkDivider& divider() const { return divider_; }

  /// Lends a place to post loops. Calls of these two must not overlap.
  SharedLoop& openRun();
  void closeRun(const SharedLoop& loop);

  int openRuns() const { return openRuns_.load(std::memory_order_relaxed); }

  /// Whether the workers and the open runs' callers outnumber their CPUs.
  bool crowded() const { return size() - 1 + std::max(openRuns(), 1) > cpuCount_; }

  /// Where the caller of an open run belongs, or null if it may stay where it is.
  const CpuMask* callerCpus() const;

  /// Wakes those that sleep among the first `workers`.
  void wake(int workers);

  /// Runs a loop to its end, on the caller and the workers. Rethrows what a body throws.
  void share(SharedLoop& loop, const Division& division, LoopBody body);

 private:
  struct Member {
    CpuMask cpus;
    std::atomic<uint32_t> asleep = 1;

    /// The CPU that is left out of its mask, if any: the caller's, when it was last woken.
    std::atomic<int> avoidedCpu = -1;

    std::optional<Thread> thread;  ///< None for the caller.
  };

  /// A node of a list that only grows, so that workers walk it without a lock.
  struct ListedLoop {
    ListedLoop(const WorkDivider& divider, int workers) : loop(divider, workers) {}

    SharedLoop loop;
    ListedLoop* next = nullptr;
    alignas(kFalseSharingBytes) bool taken = false;
  };

  void work(int worker);
  bool helpEachRun(int worker);
  void sleep(int worker);
  void keepOffCallersCpu(Member& member) const;
  void awaitWorkers(const SharedLoop& loop);
  void lendCpuIfPreempted(const SharedLoop& loop, int worker);
  void stop();

  WorkDivider divider_;
  bool bindsCaller_;
  bool staysAwake_;
  CpuMask allCpus_;
  int cpuCount_ = 0;
  std::vector<std::unique_ptr<ListedLoop>> loops_;
  std::vector<Member> members_;
  std::atomic<ListedLoop*> firstLoop_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(kFalseSharingBytes) std::atomic<int> openRuns_ = 0;
};

}  // namespace linnet
