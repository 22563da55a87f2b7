#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "core/plan.h"

namespace linnet {

/// The plans of one segment, the one used last first. It is short, so it is searched in order.
class PlanCache {
 public:
  /// Null if there is none. It allocates nothing.
  Plan* find(const std::vector<int64_t>& key) {
    const auto found = std::find_if(plans_.begin(), plans_.end(),
                                    [&](const auto& plan) { return plan->key == key; });
    if (found == plans_.end()) {
      return nullptr;
    }
    std::rotate(plans_.begin(), found, found + 1);
    return plans_.front().get();
  }

  /// Drops the plan longest unused if there would be more than `capacity`, which is at least 1.
  Plan& insert(std::unique_ptr<Plan> plan, size_t capacity) {
    if (plans_.size() >= capacity) {
      plans_.pop_back();
    }
    return **plans_.insert(plans_.begin(), std::move(plan));
  }

  void clear() { plans_.clear(); }

 private:
  std::vector<std::unique_ptr<Plan>> plans_;
};

}  // namespace linnet
