/// Which CPUs a thread may run on.
#pragma once

#include <pthread.h>

#include <bitset>
#include <optional>
#include <vector>

namespace linnet {

/// As many CPUs as a Linux kernel can be built for.
inline constexpr int kMaxCpus = 8192;

using CpuMask = std::bitset<kMaxCpus>;

CpuMask maskOf(const std::vector<int>& cpus);

/// The calling thread's affinity mask, ascending. Never empty.
std::vector<int> allowedCpus();

/// Where the calling thread is running, or -1. It makes no system call.
int currentCpu();

/// Binding is only a help to speed, so where the system refuses it the thread stays as it was.
void bindThread(pthread_t thread, const CpuMask& cpus);

/// Gives the calling thread its affinity back at the end.
class AffinityScope {
 public:
  AffinityScope() = default;
  AffinityScope(const AffinityScope&) = delete;
  AffinityScope& operator=(const AffinityScope&) = delete;
  ~AffinityScope();

  /// Keeps the calling thread within these CPUs, if the system allows. Call it at most once.
  void bind(const CpuMask& cpus);

 private:
  std::optional<CpuMask> saved_;
};

}  // namespace linnet
