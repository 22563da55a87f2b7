#include "core/memory_budget.h"

#include <algorithm>

#include "base/arithmetic.h"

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

void MemoryBudget::check(const MemoryNeed& wanted) const {
  if (!limited()) {
    return;
  }
  const MemoryPlan plan = report(wanted);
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

MemoryPlan MemoryBudget::report(const MemoryNeed& wanted) const {
  return {.weights = static_cast<size_t>(host_.packedWeightBytes() + wanted.constants),
          .arena = static_cast<size_t>(wanted.arena),
          .separate = static_cast<size_t>(wanted.separate),
          .peakLive = static_cast<size_t>(wanted.peakLive)};
}

bool MemoryBudget::shouldShrink(int64_t heldBytes, int64_t neededBytes) const {
  // Buffers are rounded up to pages, so a smaller one would be no smaller.
  constexpr int64_t kLargestPage = int64_t{64} << 10;
  if (!limited() || heldBytes - neededBytes <= kLargestPage) {
    return false;
  }
  MemoryNeed held = need;
  held.arena = std::max(held.arena, host_.privateArenaBytes());
  held.separate += spareBytes;
  return totalOf(report(held)) > limit_;
}

}  // namespace linnet
