/// This program replaces the global operator new, so that tests can watch the heap.
#pragma once

#include <cstdint>

namespace linnet::test {

/// On every thread, since the program began.
int64_t allocationCount();

int64_t liveHeapBytes();

/// While it lives, the allocation after `successes` more fails, and if `lasting` so do later ones.
class HeapFault {
 public:
  HeapFault(int64_t successes, bool lasting);
  HeapFault(const HeapFault&) = delete;
  ~HeapFault();

  bool happened() const;
};

}  // namespace linnet::test
