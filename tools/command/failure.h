/// The command reports errors in one place, so it throws them as the library does inside.
/// ErrorCode::kBadOption means wrong usage, and any other code a refusal.
#pragma once

#include <cstddef>

#include "base/failure.h"
#include "command/formatting.h"

namespace linnet::command {

template <typename... Pieces>
void requireOfInput(bool condition, const Pieces&... message) {
  if (!condition) {
    fail(ErrorCode::kBadInput, message...);
  }
}

/// For the size of one input. A limit of 0 is none.
inline void requireWithinLimit(double bytes, size_t memoryLimit) {
  if (memoryLimit != 0 && bytes > static_cast<double>(memoryLimit)) {
    fail(ErrorCode::kOutOfMemory, "it alone passes the memory limit of ",
         describeBytes(memoryLimit));
  }
}

}  // namespace linnet::command
