#include "memory/weight_store.h"

#include <utility>

#include "base/arithmetic.h"
#include "memory/weight_cache.h"
#include "platform/pages.h"

namespace linnet {

WeightStore::WeightStore(Options options)
    : options_(std::move(options)), name_(concat(options_.cached ? "+" : "-", options_.folder)) {}

WeightStore::Filled WeightStore::fill(PackRequests requests, Workers& workers) {
  return options_.folder.empty() ? fillOnHeap(requests, workers) : fillInFiles(requests, workers);
}

WeightStore::Filled WeightStore::fillOnHeap(PackRequests requests, Workers& workers) {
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
  packInParallel(requests, targets, workers);
  return filled;
}

WeightStore::Filled WeightStore::fillInFiles(PackRequests requests, Workers& workers) {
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
    const std::shared_ptr<const std::byte> file =
        metered(fillFile(requests.first(count), offsets, workers), offsets.back(), mapped_);
    for (size_t index = 0; index < count; ++index) {
      filled.emplace_back(file, file.get() + offsets[index]);
    }
    requests = requests.subspan(count);
  }
  return filled;
}

std::shared_ptr<const std::byte> WeightStore::fillFile(PackRequests requests,
                                                       const std::vector<int64_t>& offsets,
                                                       Workers& workers) {
  const auto pack = [&](std::byte* file) {
    std::vector<std::byte*> targets;
    for (size_t index = 0; index < requests.size(); ++index) {
      targets.push_back(file + offsets[index]);
    }
    packInParallel(requests, targets, workers);
  };
  if (options_.cached) {
    const CacheFile file(options_.folder, options_.build, requests, offsets.back(), workers);
    const std::shared_ptr<const std::byte> found = file.load();
    return found ? found : file.write(pack);
  }
  const std::shared_ptr<std::byte> file = mapTemporaryFile(options_.folder, offsets.back());
  pack(file.get());
  return file;
}

}  // namespace linnet
