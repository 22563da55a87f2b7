#include "threading/spin_wait.h"

#include <thread>

#include "threading/idle_prefetch.h"

namespace linnet {
namespace {

/// Longer than nearly every gap between two loops of a run. A yield is a system call, which would
/// add to the time that it takes to notice the next loop.
constexpr std::chrono::microseconds kSpinBeforeYielding{50};

/// Reading the clock takes as long as a few polls, so short waits never do.
constexpr uint32_t kPollsPerClockReading = 64;

void relaxCpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

void SpinWait::pause(bool crowded) {
  if (crowded || elapsed_ >= kSpinBeforeYielding) {
    std::this_thread::yield();
  } else {
    if (!prefetchNextStream()) {
      relaxCpu();
    }
    if (++polls_ % kPollsPerClockReading != 0) {
      return;
    }
  }
  const auto now = std::chrono::steady_clock::now();
  if (start_ == std::chrono::steady_clock::time_point()) {
    start_ = now;
  }
  elapsed_ = now - start_;
}

}  // namespace linnet
