#include "memory/weight_store.h"

#include <utility>

#include "base/arithmetic.h"
#include "memory/weight_cache.h"
#include "system/files.h"
#include "system/pages.h"

namespace linnet {

WeightStore::WeightStore(Options options)
    : options_(std::move(options)),
      name_(concat(int{options_.cached}, int{options_.mapsCache}, options_.folder)) {}

WeightStore::Filled WeightStore::fill(PackRequests requests, Workers& workers) {
  if (!options_.folder.empty()) {
    return fillThroughFiles(requests, workers);
  }
  return fillOnHeap(requests, [&](auto targets) { packInParallel(requests, targets, workers); });
}

WeightStore::Filled WeightStore::fillOnHeap(PackRequests requests,
                                            FunctionRef<void(std::span<std::byte* const>)> write) {
  int64_t upcoming = 0;
  for (const PackRequest* request : requests) {
    upcoming = checkedAdd(upcoming, StaticAllocator::chunkBytes(request->bytes));
  }
  Filled filled;
  std::vector<std::byte*> targets;
  for (const PackRequest* request : requests) {
    upcoming -= StaticAllocator::chunkBytes(request->bytes);
    std::shared_ptr<std::byte> chunk = heap_->allocate(request->bytes, upcoming);
    targets.push_back(chunk.get());
    filled.push_back(std::move(chunk));
  }
  write(targets);
  return filled;
}

WeightStore::Filled WeightStore::fillThroughFiles(PackRequests requests, Workers& workers) {
  Filled filled;
  while (!requests.empty()) {
    std::vector<int64_t> offsets = {0};
    for (const PackRequest* request : requests) {
      const int64_t end = checkedAdd(offsets.back(), StaticAllocator::chunkBytes(request->bytes));
      if (offsets.size() > 1 && end > options_.fileBytes) {
        break;
      }
      offsets.push_back(end);
    }
    const size_t count = offsets.size() - 1;
    const Filled part = fillThroughFile(requests.first(count), offsets, workers);
    filled.insert(filled.end(), part.begin(), part.end());
    requests = requests.subspan(count);
  }
  return filled;
}

WeightStore::Filled WeightStore::fillThroughFile(PackRequests requests,
                                                 std::span<const int64_t> offsets,
                                                 Workers& workers) {
  std::shared_ptr<const std::byte> mapping;
  if (options_.cached) {
    const CacheFile file(options_.folder, options_.build, requests, offsets, workers);
    if (!options_.mapsCache) {
      return fillOnHeap(requests, [&](auto targets) { file.fill(targets); });
    }
    mapping = file.map();
  } else {
    // It has no name, so nobody else can change it.
    const std::shared_ptr<std::byte> file = mapTemporaryFile(options_.folder, offsets.back());
    packInParallel(requests, targetsWithin(file.get(), offsets), workers);
    mapping = file;
  }
  // The file lasts as long as any of its weights, but each one's pages leave with it.
  Filled filled;
  for (size_t index = 0; index < requests.size(); ++index) {
    const int64_t bytes = offsets[index + 1] - offsets[index];
    const auto discard = [mapping, bytes](const std::byte* start) {
      discardPages({const_cast<std::byte*>(start), static_cast<size_t>(bytes)});
    };
    filled.push_back(
        metered<const std::byte>({mapping.get() + offsets[index], discard}, bytes, mapped_));
  }
  return filled;
}

}  // namespace linnet
