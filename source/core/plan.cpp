#include "core/plan.h"

#include <utility>

namespace linnet {
namespace {

std::string_view bytesOfPlanKey(const std::vector<int64_t>& key) {
  return {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)};
}

}  // namespace

int64_t Plan::estimateOwnBytes() const {
  // An operand's share of its step and task, and a task's tables, which grow with its tensors.
  constexpr int64_t kBytesPerOperand = 200;
  constexpr int64_t kTensorBytesPerTableByte = 64;
  int64_t bytes = knownBytes + std::ssize(operands) * kBytesPerOperand +
                  static_cast<int64_t>(sizeof(Plan) + key.size() * sizeof(int64_t)) +
                  arenaBytes / kTensorBytesPerTableByte;
  for (const Exit& exit : exits) {
    bytes += exit.bytes / kTensorBytesPerTableByte;
  }
  return bytes;
}

Plan* PlanCache::find(const std::vector<int64_t>& key) {
  if (plans_.empty() || plans_.front()->key != key) {
    const auto found = byKey_.find(bytesOfPlanKey(key));
    if (found == byKey_.end()) {
      return nullptr;
    }
    plans_.splice(plans_.begin(), plans_, found->second);
  }
  plans_.front()->lastRun = run_;
  return plans_.front().get();
}

Plan& PlanCache::insert(std::unique_ptr<Plan> plan) {
  plan->lastRun = run_;
  plans_.push_front(std::move(plan));
  byKey_.emplace(bytesOfPlanKey(plans_.front()->key), plans_.begin());
  return *plans_.front();
}

void PlanCache::dropForNew(size_t recent) {
  if (plans_.size() > recent && plans_.back()->lastRun == run_) {
    drop(std::next(plans_.begin(), static_cast<ptrdiff_t>(recent) - 1));
  } else {
    dropOldest();
  }
}

void PlanCache::drop(Plans::iterator plan) {
  byKey_.erase(bytesOfPlanKey((*plan)->key));
  plans_.erase(plan);
}

}  // namespace linnet
