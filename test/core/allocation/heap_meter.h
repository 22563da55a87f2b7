/// This program replaces the global operator new, so that tests can watch the heap.
#pragma once

#include <cstdint>

namespace linnet::test {

/// On every thread, since the program began.
int64_t allocationCount();

int64_t liveHeapBytes();

}  // namespace linnet::test
