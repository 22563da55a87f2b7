#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "memory/memory_meter.h"
#include "memory/packing.h"
#include "memory/static_allocator.h"

namespace linnet {

/// Where one runtime keeps packed weights: on the heap, in temporary files or in cached ones. It is
/// thread-safe, and the memory that it gives out may outlive it.
class WeightStore {
 public:
  struct Options {
    std::string folder{};  ///< Empty for the heap. It must exist.
    bool cached = false;

    /// No file is larger, unless a single request is.
    int64_t fileBytes = INT64_MAX;

    /// Stands for the code that packs: cached files are found again only under the same.
    std::string build{};

    /// Whether cached files are used in place, rather than read to the heap.
    bool mapsCache = false;
  };

  explicit WeightStore(Options options);

  /// Equal for stores whose weights can stand in for each other.
  const std::string& name() const { return name_; }

  using Filled = std::vector<std::shared_ptr<const std::byte>>;

  /// The packed bytes of each request, 64-byte aligned.
  Filled fill(PackRequests requests, Workers& workers);

  StaticAllocator& heap() { return *heap_; }
  int64_t mappedBytes() const { return *mapped_; }

 private:
  Filled fillOnHeap(PackRequests requests, FunctionRef<void(std::span<std::byte* const>)> write);
  Filled fillThroughFiles(PackRequests requests, Workers& workers);

  /// `offsets` has one for each request, and then the size of the file.
  Filled fillThroughFile(PackRequests requests, std::span<const int64_t> offsets, Workers& workers);

  Options options_;
  std::string name_;
  std::shared_ptr<StaticAllocator> heap_ = std::make_shared<StaticAllocator>();
  std::shared_ptr<MemoryMeter> mapped_ = std::make_shared<MemoryMeter>(0);
};

}  // namespace linnet
