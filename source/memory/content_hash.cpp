#include "memory/content_hash.h"

#include <algorithm>

// Compiled in, with internal linkage, so that it cannot clash with the host's copy.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace linnet {
namespace {

constexpr size_t kHashChunkBytes = size_t{1} << 20;

/// The bytes come from memory or from a file, not from a cache.
constexpr double kHashCostPerByte = 4;

}  // namespace

Digest digestOf(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

std::vector<Digest> digestBlobs(std::span<const BlobPtr> blobs, Workers& workers) {
  std::vector<BlobPtr> chunks;
  std::vector<size_t> firstChunks = {0};
  double total = 0;
  for (const BlobPtr& blob : blobs) {
    const BlobPtr lease = blob->lease();
    const std::span<const std::byte> bytes = lease->bytes();
    for (size_t start = 0; start < bytes.size(); start += kHashChunkBytes) {
      chunks.push_back(lease->slice(start, std::min(kHashChunkBytes, bytes.size() - start)));
    }
    firstChunks.push_back(chunks.size());
    total += static_cast<double>(bytes.size());
  }

  std::vector<Digest> ofChunks(chunks.size());
  const Loop loop{
      .count = std::ssize(chunks),
      .bytesPerItem = kHashCostPerByte * total / static_cast<double>(chunks.size() + 1)};
  workers.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      ofChunks[index] = digestOf(chunks[index]->bytes());
      chunks[index]->dropPages();
    }
  });

  std::vector<Digest> digests;
  for (size_t index = 0; index < blobs.size(); ++index) {
    const size_t count = firstChunks[index + 1] - firstChunks[index];
    digests.push_back(
        digestOf(std::as_bytes(std::span(ofChunks).subspan(firstChunks[index], count))));
  }
  return digests;
}

}  // namespace linnet
