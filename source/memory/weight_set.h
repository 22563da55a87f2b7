#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "memory/packed_weights.h"
#include "threading/workers.h"

namespace linnet {

class WeightStore;

/// One session's packed weights, each for as long as a plan holds a pointer to it. Requests with
/// the same recipe and the same source addresses share one copy across the process, so sessions of
/// one model share them whatever their runtimes.
class WeightSet {
 public:
  explicit WeightSet(std::shared_ptr<WeightStore> store);
  WeightSet(WeightSet&&) = default;
  WeightSet& operator=(WeightSet&&) = default;

  /// Allocates and packs nothing. To abandon a request, drop the pointer: a refused plan does so by
  /// being destroyed.
  PackedWeightsPtr request(PackRequest request);

  /// The requests since `forgetRequests` that have not been abandoned. There may be repeats.
  std::vector<PackedWeightsPtr> requests() const;
  void forgetRequests() { requests_.clear(); }

  /// Makes each of those readable: packs it, finds it in the cache, or waits for the session that
  /// is packing it. It may be called again after a failure.
  void fill(Workers& workers);

  /// The bytes of all its weights, filled or not, and of their folded sources.
  int64_t bytes() const;

  /// The same for some of them. Repeats count once.
  int64_t bytesOf(std::span<const PackedWeightsPtr> weights) const;

  /// Gives the memory of the weights that have been dropped back to the system.
  void trim();

 private:
  struct UseCounts;

  std::shared_ptr<WeightStore> store_;
  std::shared_ptr<UseCounts> counts_;

  /// In the order in which they came, which names the cache's files.
  std::vector<std::weak_ptr<const PackedWeights>> requests_;
};

}  // namespace linnet
