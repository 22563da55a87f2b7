#include "threading/thread_pool.h"

#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "threading/crew.h"

namespace linnet {

ThreadPool::ThreadPool(ThreadPlan plan)
    : plan_(std::move(plan)), crew_(std::make_shared<Crew>(plan_)), threads_(crew_->size()) {}

void ThreadPool::reset(ThreadPlan plan) {
  auto crew = std::make_shared<Crew>(plan);
  std::unique_lock lock(mutex_);
  plan_ = std::move(plan);
  crew_.swap(crew);
  threads_.store(crew_->size(), std::memory_order_relaxed);
  // Runs that were open at a fork never end in the child.
  const bool inherited = std::exchange(forkCount_, forkCount()) != forkCount();
  while (!inherited && crew->openRuns() > 0) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    lock.lock();
  }
}

ThreadPool::Lease ThreadPool::enter() {
  const std::lock_guard lock(mutex_);
  if (forkCount_ != forkCount()) {
    crew_ = std::make_shared<Crew>(plan_);
    forkCount_ = forkCount();
  }
  return {crew_, &crew_->openRun()};
}

void ThreadPool::leave(const Lease& lease) {
  const std::lock_guard lock(mutex_);
  lease.crew->closeRun(*lease.loop);
}

}  // namespace linnet
