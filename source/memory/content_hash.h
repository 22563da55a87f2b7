#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/blob.h"
#include "threading/workers.h"

namespace linnet {

/// 128 bits of XXH3. It tells contents apart and shows damage, but is no defence against forgery.
using Digest = std::array<uint64_t, 2>;

Digest digestOf(std::span<const std::byte> bytes);

/// A digest of each blob, made on all workers from the digests of its chunks. It does not depend on
/// the number of workers. The pages of mapped files are dropped along the way.
std::vector<Digest> digestBlobs(std::span<const BlobPtr> blobs, Workers& workers);

}  // namespace linnet
