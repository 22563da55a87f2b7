#include "threading/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "base/failure.h"
#include "threading/thread_team.h"

namespace linnet {
namespace {

thread_local int openRunScopes = 0;

}  // namespace

ThreadPool::ThreadPool(ThreadPlan plan)
    : plan_(std::move(plan)), team_(std::make_shared<ThreadTeam>(plan_)), threads_(team_->size()) {}

void ThreadPool::reset(ThreadPlan plan) {
  auto team = std::make_shared<ThreadTeam>(plan);
  std::unique_lock lock(mutex_);
  plan_ = std::move(plan);
  team_.swap(team);
  threads_.store(team_->size(), std::memory_order_relaxed);
  // Runs that were open at a fork never end in the child.
  const bool inherited = std::exchange(forkCount_, forkCount()) != forkCount();
  while (!inherited && team->openRuns() > 0) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    lock.lock();
  }
}

ThreadPool::Lease ThreadPool::enter() {
  const std::lock_guard lock(mutex_);
  if (forkCount_ != forkCount()) {
    team_ = std::make_shared<ThreadTeam>(plan_);
    forkCount_ = forkCount();
  }
  return {team_, &team_->openRun()};
}

void ThreadPool::leave(const Lease& lease) {
  const std::lock_guard lock(mutex_);
  lease.team->closeRun(*lease.loop);
}

PoolWorkers::PoolWorkers(std::shared_ptr<ThreadPool> pool) : pool_(std::move(pool)) {}

int PoolWorkers::count() const {
  return lease_.team ? lease_.team->size() : pool_->threads();
}

void PoolWorkers::parallelFor(const Loop& loop, LoopBody body) {
  if (loop.count <= 0) {
    return;
  }
  ThreadTeam* const team = lease_.team.get();
  const Division division =
      team != nullptr ? team->divider().divide(loop) : WorkDivider::keepWhole(loop);
  if (team == nullptr || division.workers == 1) {
    division.run(body, 0, division.grains, 0,
                 [this] { return !cancelled_.load(std::memory_order_relaxed) || !lease_.team; });
  } else {
    widestLoop_ = std::max<int>(widestLoop_, division.workers);
    team->share(*lease_.loop, division, body);
  }
  checkCancelled();
}

void PoolWorkers::checkCancelled() const {
  if (cancelled_.load(std::memory_order_relaxed) && lease_.team) {
    fail(ErrorCode::kCancelled, "the run was cancelled");
  }
}

RunScope::RunScope(PoolWorkers& workers) : workers_(workers), outermost_(!workers.lease_.team) {
  if (!outermost_) {
    return;
  }
  workers.cancelled_.store(false, std::memory_order_relaxed);
  workers.lease_ = workers.pool_->enter();
  workers.lease_.loop->watch(workers.cancelled_);
  ++openRunScopes;
  ThreadTeam& team = *workers.lease_.team;
  if (const CpuMask* cpus = team.callerCpus()) {
    affinity_.bind(*cpus);
  }
  // This run probably needs the workers that the last one did, and they take a while to wake.
  team.wake(std::exchange(workers.widestLoop_, 1));
}

RunScope::~RunScope() {
  if (outermost_) {
    --openRunScopes;
    workers_.pool_->leave(std::exchange(workers_.lease_, {}));
  }
}

bool RunScope::isOpen() {
  return openRunScopes > 0;
}

}  // namespace linnet
