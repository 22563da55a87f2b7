#include "core/memory_budget.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "core/slot.h"

namespace linnet {
namespace {

uint64_t totalOf(const MemoryPlan& plan) {
  const auto bytes = [](size_t size) { return static_cast<int64_t>(size); };
  return checkedAdd(checkedAdd(bytes(plan.weights), bytes(plan.arena)), bytes(plan.separate));
}

std::string describeBytes(uint64_t bytes) {
  constexpr uint64_t kMebibyte = uint64_t{1} << 20;
  return bytes < kMebibyte
             ? concat(bytes, " bytes")
             : concat(bytes, " bytes (", (bytes + kMebibyte / 2) / kMebibyte, " MiB)");
}

}  // namespace

void MemoryNeed::add(const Plan& plan) {
  constants += plan.constantBytes;
  arena = std::max(arena, plan.arenaBytes);
  peakLive = std::max(peakLive, plan.peakLiveBytes);
}

void MemoryBudget::forget(CacheEntry plans) {
  if (const Plan* current = (*plans)->current) {
    need_.constants -= current->constantBytes;
  }
  caches_.erase(plans);
}

void MemoryBudget::beginRun() {
  for (Slot* slot : slots_) {
    slot->retire();
  }
  for (PlanCache* plans : caches_) {
    plans->beginRun();
  }
  need_ = {.separate = need_.separate};
}

void MemoryBudget::admit(PlanCache& plans, const Plan& plan, int64_t exitGrowth) {
  if (const Plan* before = std::exchange(plans.current, nullptr)) {
    need_.constants -= before->constantBytes;
  }
  if (limited()) {
    MemoryNeed wanted = need_;
    wanted.add(plan);
    wanted.separate = checkedAdd(wanted.separate, exitGrowth);
    check(wanted, plan.weights);
  }
  need_.add(plan);
}

void MemoryBudget::checkGrowth(int64_t bytes) const {
  if (limited() && bytes > 0) {
    MemoryNeed wanted = need_;
    wanted.separate = checkedAdd(wanted.separate, bytes);
    check(wanted, {});
  }
}

void MemoryBudget::checkAlone(const MemoryNeed& wanted,
                              std::span<const PackedWeightsPtr> weights) const {
  if (!limited()) {
    return;
  }
  const MemoryPlan plan = report(wanted, weights);
  if (totalOf(plan) > limit_) {
    fail(ErrorCode::kOutOfMemory, "the model needs ", describeBytes(totalOf(plan)),
         " but the memory limit is ", describeBytes(limit_), ": ", plan.weights, " for weights, ",
         plan.arena, " for the arena and ", plan.separate, " for inputs and outputs");
  }
}

void MemoryBudget::checkAxes(const Operand& tensor) const {
  const auto isTooLong = [&](int64_t size) {
    return static_cast<uint64_t>(byteSize(tensor.type, size)) > limit_;
  };
  if (limited() && std::ranges::any_of(tensor.dims, isTooLong)) {
    fail(ErrorCode::kOutOfMemory, "its output alone needs ", describeBytes(tensor.bytes()),
         " but the memory limit is ", describeBytes(limit_));
  }
}

void MemoryBudget::makeRoom() {
  if (!holdsTooMuch()) {
    return;
  }
  for (Slot* slot : slots_) {
    slot->trim();
  }
  if (Arena* arena = host_.privateArena()) {
    arena->trim(need_.arena);
  }
  // The newest plan of a segment that the run has yet to reach probably has the weights that it
  // will need, so those go last.
  for (const size_t spared : {1, 0}) {
    for (PlanCache* plans : caches_) {
      while (plans->size() > (plans->current != nullptr ? 1 : spared) && holdsTooMuch()) {
        plans->dropOldest();
      }
    }
  }
  host_.weights().trim();
}

void MemoryBudget::release() {
  beginRun();
  for (Slot* slot : slots_) {
    slot->trim();
  }
  for (PlanCache* plans : caches_) {
    *plans = {};
  }
  host_.weights().forgetRequests();
  host_.weights().trim();
}

MemoryPlan MemoryBudget::report(const MemoryNeed& wanted,
                                std::span<const PackedWeightsPtr> weights) const {
  return {.weights = static_cast<size_t>(host_.weights().bytesOf(weights) + wanted.constants),
          .arena = static_cast<size_t>(wanted.arena),
          .separate = static_cast<size_t>(wanted.separate),
          .peakLive = static_cast<size_t>(wanted.peakLive)};
}

std::vector<PackedWeightsPtr> MemoryBudget::currentWeights() const {
  std::vector<PackedWeightsPtr> weights;
  for (const PlanCache* plans : caches_) {
    if (const Plan* plan = plans->current) {
      weights.insert(weights.end(), plan->weights.begin(), plan->weights.end());
    }
  }
  return weights;
}

bool MemoryBudget::fitsWithAllWeights(const MemoryNeed& wanted) const {
  const int64_t weights = checkedAdd(host_.weights().bytes(), wanted.constants);
  return static_cast<uint64_t>(checkedAdd(checkedAdd(weights, wanted.arena), wanted.separate)) <=
         limit_;
}

void MemoryBudget::check(const MemoryNeed& wanted,
                         std::span<const PackedWeightsPtr> weights) const {
  // Listing the weights allocates, which a run at a known shape must not. Such a run returns here,
  // as `makeRoom` has seen to it that all the weights fit.
  if (fitsWithAllWeights(wanted)) {
    return;
  }
  std::vector<PackedWeightsPtr> needed = currentWeights();
  needed.insert(needed.end(), weights.begin(), weights.end());
  checkAlone(wanted, needed);
}

bool MemoryBudget::holdsTooMuch() const {
  if (!limited()) {
    return false;
  }
  MemoryNeed held = need_;
  if (const Arena* arena = host_.privateArena()) {
    held.arena += arena->spareBytes(need_.arena);
  }
  held.separate += spareBytes_;
  return !fitsWithAllWeights(held);
}

}  // namespace linnet
