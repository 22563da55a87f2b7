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

  Plan& insert(std::unique_ptr<Plan> plan) {
    return **plans_.insert(plans_.begin(), std::move(plan));
  }

  size_t size() const { return plans_.size(); }

  /// Drops the plan longest unused.
  void dropOldest() { plans_.pop_back(); }

  /// The plan that the run in progress, or else the last run, has used last. It is the first.
  const Plan* current = nullptr;

 private:
  std::vector<std::unique_ptr<Plan>> plans_;
};

}  // namespace linnet
