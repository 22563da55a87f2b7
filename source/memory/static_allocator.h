#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "system/fork.h"

namespace linnet {

/// Long-lived memory, from a free list that splits and merges chunks. Freed memory is kept for
/// later requests until `releaseUnused`. It is thread-safe, and must be owned by a shared_ptr.
class StaticAllocator : public std::enable_shared_from_this<StaticAllocator> {
 public:
  StaticAllocator() = default;
  StaticAllocator(const StaticAllocator&) = delete;
  StaticAllocator& operator=(const StaticAllocator&) = delete;
  ~StaticAllocator() { releaseUnused(); }

  /// 64-byte aligned and uninitialised. The pointer keeps the allocator alive. `upcoming` is what
  /// the requests straight after this one add up to: if the system has to be asked, it is asked for
  /// those too, so that many small chunks can lie in huge pages.
  std::shared_ptr<std::byte> allocate(int64_t bytes, int64_t upcoming = 0);

  /// What a request for `bytes` takes.
  static int64_t chunkBytes(int64_t bytes);

  int64_t usedBytes() const;

  /// The whole pages that are free: what `releaseUnused` would give back to the system.
  int64_t reclaimableBytes() const;
  void releaseUnused();

 private:
  /// Sizes by address. A chunk's node moves between the two maps, so freeing allocates nothing.
  using Chunks = std::map<std::byte*, int64_t>;

  std::byte* take(int64_t bytes, int64_t upcoming);
  void giveBack(std::byte* start);
  Chunks::iterator mergeWithNeighbours(Chunks::iterator chunk);
  static std::span<std::byte> wholePagesOf(const Chunks::value_type& chunk);

  mutable ForkSafeMutex mutex_;
  Chunks used_;
  Chunks free_;  ///< No two touch.
  int64_t usedBytes_ = 0;
};

}  // namespace linnet
