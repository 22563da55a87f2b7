#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "memory/packed_weights.h"
#include "threading/workers.h"

namespace linnet {

using PackRequests = std::span<const PackRequest* const>;

/// Fills each request's target, on all workers. The sources' pages are dropped along the way, so
/// a model is never resident twice over.
void packInParallel(PackRequests requests, std::span<std::byte* const> targets, Workers& workers);

void dropSources(PackRequests requests);

/// The targets in one stretch of memory. `offsets` has one for each request, and then their end.
std::vector<std::byte*> targetsWithin(std::byte* start, std::span<const int64_t> offsets);

}  // namespace linnet
