#include "threading/idle_prefetch.h"

#include <array>
#include <cstdint>

namespace linnet {
namespace {

/// About what a core reads in the longest usual wait, and a part of any second-level cache.
constexpr uintptr_t kMostIdleBytes = 128 << 10;

/// Between looks at what the thread is waiting for.
constexpr uintptr_t kIdleStepBytes = 2048;
constexpr uintptr_t kIdleLineBytes = 64;

constexpr int kLoopHashBits = 10;

struct StreamHistory {
  /// By the hash of a loop's owner. Two loops that collide spoil only each other's hints.
  std::array<uintptr_t, (1 << kLoopHashBits) + 1> followers;
  uint64_t latestLoop;  ///< 0 before the first.
  uintptr_t next;
  uintptr_t end;
};

thread_local StreamHistory streamHistory;

}  // namespace

void noteStream(const void* owner, const void* start) {
  StreamHistory& history = streamHistory;
  // Fibonacci hashing.
  const uint64_t loop = 1 + (reinterpret_cast<uintptr_t>(owner) * uint64_t{0x9E3779B97F4A7C15} >>
                             (64 - kLoopHashBits));
  if (loop != history.latestLoop) {
    history.followers[history.latestLoop] = reinterpret_cast<uintptr_t>(start);
    history.latestLoop = loop;
    history.next = history.followers[loop];
    history.end = history.next != 0 ? history.next + kMostIdleBytes : 0;
  }
}

bool prefetchNextStream() {
  StreamHistory& history = streamHistory;
  if (history.next >= history.end) {
    return false;
  }
  for (uintptr_t offset = 0; offset < kIdleStepBytes; offset += kIdleLineBytes) {
    // NOLINTNEXTLINE(*-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(history.next + offset), 0, 2);
  }
  history.next += kIdleStepBytes;
  return true;
}

}  // namespace linnet
