#pragma once

#include <cstddef>
#include <span>

#include "memory/packed_weights.h"
#include "threading/workers.h"

namespace linnet {

using PackRequests = std::span<const PackRequest* const>;

/// Fills each request's target, on all workers. The sources' mapped pages are dropped along the
/// way, so a model is never resident twice over.
void packInParallel(PackRequests requests, std::span<std::byte* const> targets, Workers& workers);

}  // namespace linnet
