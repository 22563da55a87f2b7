#pragma once

#include <cstddef>

namespace linnet::command {

/// Starts the peak afresh where the system allows, so that one model's does not count for the next.
void resetPeakResidentMemory();

/// The most memory that the process has had resident, or 0 if the system does not say.
size_t peakResidentBytes();

}  // namespace linnet::command
