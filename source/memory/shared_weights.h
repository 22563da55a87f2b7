#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "memory/packed_weights.h"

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

}  // namespace linnet
