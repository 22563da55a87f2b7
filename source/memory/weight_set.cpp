#include "memory/weight_set.h"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "memory/packed_weights.h"
#include "memory/weight_store.h"
#include "system/fork.h"

namespace linnet {

/// The one copy, in the whole process, of what a PackRequest describes. Of the sessions that need
/// it, the first to claim it fills it.
class SharedWeights : public PackedWeights {
 public:
  using List = std::vector<std::shared_ptr<SharedWeights>>;

  /// Use `find`.
  SharedWeights(std::string key, PackRequest request);
  SharedWeights(const SharedWeights&) = delete;
  SharedWeights& operator=(const SharedWeights&) = delete;
  ~SharedWeights();

  /// The weights of an equal request that is still alive, or else new and empty ones. Requests are
  /// equal only within one `storage`, which names where they are kept.
  static std::shared_ptr<SharedWeights> find(PackRequest request, std::string_view storage);

  struct Claim {
    List toFill;              ///< Each must be settled.
    bool othersBusy = false;  ///< Another thread is filling some of the rest.
  };

  static Claim claim(const List& wanted);

  /// Ends a claim, with the filled memory or, after a failure, with null.
  void settle(std::shared_ptr<const std::byte> memory);

  const PackRequest& request() const { return request_; }

 private:
  static constexpr int kUnclaimed = -1;

  std::string key_;
  PackRequest request_;  ///< It keeps the sources alive, and so their addresses in the key unique.
  std::shared_ptr<const std::byte> memory_;

  /// The fork count at the claim. An ancestor's claim is void: its thread is not in this process.
  int claimedAt_ = kUnclaimed;
};

namespace {

/// A file's pages are dropped once they are packed, but a folded source has to stay.
int64_t residentBytes(const PackRequest& request) {
  int64_t bytes = request.bytes;
  for (const BlobPtr& source : request.sources) {
    if (source != nullptr && source->backing() == Blob::Backing::kFolded) {
      bytes = checkedAdd(bytes, std::ssize(*source));
    }
  }
  return bytes;
}

void fillClaimed(const SharedWeights::List& claimed, WeightStore& store, Workers& workers) {
  std::vector<std::shared_ptr<const std::byte>> filled;
  try {
    std::vector<const PackRequest*> requests;
    for (const std::shared_ptr<SharedWeights>& weights : claimed) {
      requests.push_back(&weights->request());
    }
    filled = store.fill(requests, workers);
  } catch (...) {
    for (const std::shared_ptr<SharedWeights>& weights : claimed) {
      weights->settle(nullptr);
    }
    throw;
  }
  for (size_t index = 0; index < claimed.size(); ++index) {
    claimed[index]->settle(std::move(filled[index]));
  }
}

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

/// Other sessions may hold the same weights, so this one counts its own uses of them.
struct WeightSet::UseCounts {
  struct Entry {
    std::shared_ptr<SharedWeights> weights;
    int64_t bytes = 0;
    int64_t uses = 0;
    bool filled = false;
  };

  void add(const std::shared_ptr<SharedWeights>& weights) {
    const int64_t added = residentBytes(weights->request());
    const int64_t total = checkedAdd(bytes, added);
    if (entries.try_emplace(weights.get(), Entry{weights, added}).first->second.uses++ == 0) {
      bytes = total;
    }
  }

  void drop(const PackedWeights* weights) {
    const auto entry = entries.find(weights);
    if (--entry->second.uses == 0) {
      bytes -= entry->second.bytes;
      hasFreed = hasFreed || entry->second.filled;
      entries.erase(entry);
    }
  }

  std::unordered_map<const PackedWeights*, Entry> entries;
  int64_t bytes = 0;
  bool hasFreed = false;  ///< Since the last trim.
};

WeightSet::WeightSet(std::shared_ptr<WeightStore> store)
    : store_(std::move(store)), counts_(std::make_shared<UseCounts>()) {}

PackedWeightsPtr WeightSet::request(PackRequest request) {
  const std::shared_ptr<SharedWeights> weights =
      SharedWeights::find(std::move(request), store_->name());
  counts_->add(weights);
  PackedWeightsPtr use(weights.get(),
                       [counts = counts_](const PackedWeights* used) { counts->drop(used); });
  requests_.push_back(use);
  return use;
}

std::vector<PackedWeightsPtr> WeightSet::requests() const {
  std::vector<PackedWeightsPtr> live;
  for (const std::weak_ptr<const PackedWeights>& request : requests_) {
    if (PackedWeightsPtr weights = request.lock()) {
      live.push_back(std::move(weights));
    }
  }
  return live;
}

void WeightSet::fill(Workers& workers) {
  SharedWeights::List wanted;
  std::unordered_set<const PackedWeights*> seen;
  for (const PackedWeightsPtr& weights : requests()) {
    const UseCounts::Entry& entry = counts_->entries.at(weights.get());
    if (!entry.filled && seen.insert(weights.get()).second) {
      wanted.push_back(entry.weights);
    }
  }
  // No claim is held while waiting, so sessions cannot wait for each other in a circle.
  for (bool waiting = !wanted.empty(); waiting;) {
    const SharedWeights::Claim claim = SharedWeights::claim(wanted);
    waiting = claim.othersBusy;
    if (!claim.toFill.empty()) {
      fillClaimed(claim.toFill, *store_, workers);
    } else if (waiting) {
      workers.checkCancelled();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
  for (const std::shared_ptr<SharedWeights>& weights : wanted) {
    counts_->entries.at(weights.get()).filled = true;
  }
}

int64_t WeightSet::bytes() const {
  return counts_->bytes;
}

int64_t WeightSet::bytesOf(std::span<const PackedWeightsPtr> weights) const {
  int64_t bytes = 0;
  std::unordered_set<const PackedWeights*> seen;
  for (const PackedWeightsPtr& each : weights) {
    bytes += seen.insert(each.get()).second ? counts_->entries.at(each.get()).bytes : 0;
  }
  return bytes;
}

void WeightSet::trim() {
  if (std::exchange(counts_->hasFreed, false)) {
    store_->heap().releaseUnused();
  }
}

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
