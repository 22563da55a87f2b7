#include "memory/content_hash.h"

#include <algorithm>

// Compiled in, with internal linkage, so that it cannot clash with the host's copy.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace linnet {
namespace {

constexpr size_t kHashBlockBytes = size_t{1} << 20;

/// The bytes come from memory or from a file, not from a cache.
constexpr double kHashCostPerByte = 4;

}  // namespace

Digest digestOf(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

std::vector<Digest> digestBlobs(std::span<const BlobPtr> blobs, Workers& workers) {
  std::vector<BlobPtr> blocks;
  std::vector<size_t> firstBlocks = {0};
  double total = 0;
  for (const BlobPtr& blob : blobs) {
    const BlobPtr lease = blob->lease();
    const std::span<const std::byte> bytes = lease->bytes();
    for (size_t start = 0; start < bytes.size(); start += kHashBlockBytes) {
      blocks.push_back(lease->slice(start, std::min(kHashBlockBytes, bytes.size() - start)));
    }
    firstBlocks.push_back(blocks.size());
    total += static_cast<double>(bytes.size());
  }

  std::vector<Digest> ofBlocks(blocks.size());
  const Loop loop{
      .count = std::ssize(blocks),
      .bytesPerItem = kHashCostPerByte * total / static_cast<double>(blocks.size() + 1)};
  workers.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      ofBlocks[index] = digestOf(blocks[index]->bytes());
      blocks[index]->dropPages();
    }
  });

  std::vector<Digest> digests;
  for (size_t index = 0; index < blobs.size(); ++index) {
    const size_t count = firstBlocks[index + 1] - firstBlocks[index];
    digests.push_back(
        digestOf(std::as_bytes(std::span(ofBlocks).subspan(firstBlocks[index], count))));
  }
  return digests;
}

}  // namespace linnet
