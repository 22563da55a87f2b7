#include "threading/pool_workers.h"

#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "threading/crew.h"

namespace linnet {
namespace {

thread_local int openRunScopes = 0;

}  // namespace

PoolWorkers::PoolWorkers(std::shared_ptr<ThreadPool> pool) : pool_(std::move(pool)) {}

int PoolWorkers::count() const {
  return lease_.crew ? lease_.crew->size() : pool_->threads();
}

void PoolWorkers::parallelFor(const Loop& loop, LoopBody body) {
  if (loop.count <= 0) {
    return;
  }
  Crew* const crew = lease_.crew.get();
  const Division division =
      crew != nullptr ? crew->divider().divide(loop) : WorkDivider::keepWhole(loop);
  if (crew == nullptr || division.workers == 1) {
    division.run(body, 0, division.tiles, 0,
                 [this] { return !cancelled_.load(std::memory_order_relaxed) || !lease_.crew; });
  } else {
    widestLoop_ = std::max<int>(widestLoop_, division.workers);
    crew->share(*lease_.loop, division, body);
  }
  checkCancelled();
}

void PoolWorkers::checkCancelled() const {
  if (cancelled_.load(std::memory_order_relaxed) && lease_.crew) {
    fail(ErrorCode::kCancelled, "the run was cancelled");
  }
}

RunScope::RunScope(PoolWorkers& workers) : workers_(workers), outermost_(!workers.lease_.crew) {
  if (!outermost_) {
    return;
  }
  workers.cancelled_.store(false, std::memory_order_relaxed);
  workers.lease_ = workers.pool_->enter();
  workers.lease_.loop->watch(workers.cancelled_);
  ++openRunScopes;
  Crew& crew = *workers.lease_.crew;
  if (const CpuMask* cpus = crew.callerCpus()) {
    affinity_.bind(*cpus);
  }
  // This run probably needs the workers that the last one did, and they take a while to wake.
  crew.wake(std::exchange(workers.widestLoop_, 1));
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
