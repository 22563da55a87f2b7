#include "memory/weight_set.h"

#include <chrono>
#include <thread>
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
      bytes = checkedAdd(bytes, std::ssize(source->bytes()));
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

PackedWeightsPtr WeightSet::request(PackRequest request) {
  std::shared_ptr<SharedWeights> weights = SharedWeights::find(std::move(request), store_->name());
  if (!held_.contains(weights)) {
    // Plans that are refused again and again must not make the list grow.
    if (pending_.size() == pending_.capacity()) {
      std::erase_if(pending_, [](const auto& entry) { return entry.expired(); });
    }
    pending_.push_back(weights);
  }
  return weights;
}

int64_t WeightSet::pendingBytes() const {
  int64_t bytes = 0;
  for (const std::shared_ptr<SharedWeights>& weights : livePending()) {
    bytes = checkedAdd(bytes, residentBytes(weights->request()));
  }
  return bytes;
}

void WeightSet::fill(Workers& workers) {
  if (pending_.empty()) {
    return;
  }
  const SharedWeights::List wanted = livePending();
  // No claim is held while waiting, so sessions cannot wait for each other in a circle.
  for (bool waiting = true; waiting;) {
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
    held_.insert(weights);
    heldBytes_ += residentBytes(weights->request());
  }
  pending_.clear();
}

SharedWeights::List WeightSet::livePending() const {
  SharedWeights::List live;
  std::unordered_set<std::shared_ptr<SharedWeights>> seen;
  for (const std::weak_ptr<SharedWeights>& entry : pending_) {
    std::shared_ptr<SharedWeights> weights = entry.lock();
    if (weights && !held_.contains(weights) && seen.insert(weights).second) {
      live.push_back(std::move(weights));
    }
  }
  return live;
}

}  // namespace linnet
