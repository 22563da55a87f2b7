#include "memory/shared_weights.h"

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "system/fork.h"

namespace linnet {
namespace {

struct WeightRegistry {
  /// Also guards the claim and the memory of every SharedWeights. None may be destroyed under it.
  ForkSafeMutex mutex;
  std::unordered_map<std::string, std::weak_ptr<SharedWeights>> byKey;
};

/// Never destroyed, as the host's own static objects may hold sessions.
WeightRegistry& weightRegistry() {
  static auto* const registry = new WeightRegistry;
  return *registry;
}

std::string sharingKey(const PackRequest& request, std::string_view storage) {
  std::string key;
  const auto appendNumber = [&key](uint64_t number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  appendNumber(request.bytes);
  appendNumber(request.sources.size());
  for (const BlobPtr& source : request.sources) {
    appendNumber(reinterpret_cast<uintptr_t>(source->address()));
    appendNumber(source->size());
  }
  appendNumber(storage.size());
  return key.append(storage).append(request.recipe);
}

}  // namespace

SharedWeights::SharedWeights(std::string key, PackRequest request)
    : key_(std::move(key)), request_(std::move(request)) {}

SharedWeights::~SharedWeights() {
  WeightRegistry& registry = weightRegistry();
  const std::lock_guard lock(registry.mutex);
  // The entry may be another's by now.
  const auto entry = registry.byKey.find(key_);
  if (entry != registry.byKey.end() && entry->second.expired()) {
    registry.byKey.erase(entry);
  }
}

std::shared_ptr<SharedWeights> SharedWeights::find(PackRequest request, std::string_view storage) {
  std::string key = sharingKey(request, storage);
  WeightRegistry& registry = weightRegistry();
  const std::lock_guard lock(registry.mutex);
  std::weak_ptr<SharedWeights>& entry = registry.byKey[key];
  std::shared_ptr<SharedWeights> weights = entry.lock();
  if (!weights) {
    weights = std::make_shared<SharedWeights>(std::move(key), std::move(request));
    entry = weights;
  }
  return weights;
}

SharedWeights::Claim SharedWeights::claim(const List& wanted) {
  Claim claim;
  claim.toFill.reserve(wanted.size());
  const std::lock_guard lock(weightRegistry().mutex);
  for (const std::shared_ptr<SharedWeights>& weights : wanted) {
    if (weights->memory_) {
      continue;
    }
    if (std::exchange(weights->claimedAt_, forkCount()) == forkCount()) {
      claim.othersBusy = true;
    } else {
      claim.toFill.push_back(weights);
    }
  }
  return claim;
}

void SharedWeights::settle(std::shared_ptr<const std::byte> memory) {
  const std::lock_guard lock(weightRegistry().mutex);
  memory_ = std::move(memory);
  data_ = memory_.get();
  claimedAt_ = kUnclaimed;
}

}  // namespace linnet
