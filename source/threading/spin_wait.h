/// Waiting for another thread without going to sleep.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace linnet {

/// Data that different threads write is kept this far apart: x86 fetches cache lines in pairs, and
/// some Arm cores have lines of this size.
inline constexpr size_t kFalseSharingBytes = 128;

/// Paces a polling loop. It spins at first, and then offers the CPU to other threads between polls,
/// in case the one that it waits for needs it.
class SpinWait {
 public:
  /// `crowded` says that there are more busy threads than CPUs, so that spinning only delays them.
  void pause(bool crowded);

  /// About how long it has paused for.
  std::chrono::nanoseconds elapsed() const { return elapsed_; }

 private:
  uint32_t polls_ = 0;
  std::chrono::steady_clock::time_point start_;
  std::chrono::nanoseconds elapsed_{0};
};

}  // namespace linnet
