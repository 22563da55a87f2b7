#pragma once

#include <cstdint>
#include <memory>
#include <unordered_set>
#include <vector>

#include "memory/packed_weights.h"
#include "threading/workers.h"

namespace linnet {

class SharedWeights;
class WeightStore;

/// One session's packed weights. Requests with the same recipe and the same source addresses share
/// one copy across the process, so sessions of one model share them whatever their runtimes.
class WeightSet {
 public:
  explicit WeightSet(std::shared_ptr<WeightStore> store) : store_(std::move(store)) {}

  /// Allocates and packs nothing. To abandon a request before `fill`, drop the pointer: a refused
  /// plan does so by being destroyed.
  PackedWeightsPtr request(PackRequest request);

  /// The bytes that `fill` would add to `heldBytes`.
  int64_t pendingBytes() const;

  /// The bytes that are filled, and their folded sources. The set keeps them, so a plan that is
  /// made again packs nothing.
  int64_t heldBytes() const { return heldBytes_; }

  /// Makes every request readable: packs it, finds it in the cache, or waits for the session that
  /// is packing it. After a failure the requests are still pending. With none, it costs nothing.
  void fill(Workers& workers);

 private:
  /// Each request that is still wanted, once.
  std::vector<std::shared_ptr<SharedWeights>> livePending() const;

  std::shared_ptr<WeightStore> store_;

  /// In the order of the requests, which names the cache's files. It may hold repeats.
  std::vector<std::weak_ptr<SharedWeights>> pending_;

  std::unordered_set<std::shared_ptr<SharedWeights>> held_;
  int64_t heldBytes_ = 0;
};

}  // namespace linnet
