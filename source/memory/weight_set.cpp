#include "memory/weight_set.h"

#include <chrono>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/arithmetic.h"
#include "memory/shared_weights.h"
#include "memory/weight_store.h"

namespace linnet {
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

}  // namespace

/// Other sessions may hold the same weights, so this one counts its own uses of them.
struct WeightSet::Ledger {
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
    : store_(std::move(store)), ledger_(std::make_shared<Ledger>()) {}

PackedWeightsPtr WeightSet::request(PackRequest request) {
  const std::shared_ptr<SharedWeights> weights =
      SharedWeights::find(std::move(request), store_->name());
  ledger_->add(weights);
  PackedWeightsPtr use(weights.get(),
                       [ledger = ledger_](const PackedWeights* used) { ledger->drop(used); });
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
    const Ledger::Entry& entry = ledger_->entries.at(weights.get());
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
    ledger_->entries.at(weights.get()).filled = true;
  }
}

int64_t WeightSet::bytes() const {
  return ledger_->bytes;
}

int64_t WeightSet::bytesOf(std::span<const PackedWeightsPtr> weights) const {
  int64_t bytes = 0;
  std::unordered_set<const PackedWeights*> seen;
  for (const PackedWeightsPtr& each : weights) {
    bytes += seen.insert(each.get()).second ? ledger_->entries.at(each.get()).bytes : 0;
  }
  return bytes;
}

void WeightSet::trim() {
  if (std::exchange(ledger_->hasFreed, false)) {
    store_->heap().releaseUnused();
  }
}

}  // namespace linnet
