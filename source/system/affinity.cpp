#include "system/affinity.h"

#include <sched.h>

#include <algorithm>
#include <numeric>
#include <thread>

namespace linnet {
namespace {

// A bitset and the kernel's mask are both arrays of longs, lowest CPU first.
static_assert(sizeof(CpuMask) == kMaxCpus / 8);

std::optional<CpuMask> currentMask() {
  CpuMask mask;
  if (sched_getaffinity(0, sizeof(mask), reinterpret_cast<cpu_set_t*>(&mask)) != 0 || mask.none()) {
    return std::nullopt;
  }
  return mask;
}

}  // namespace

CpuMask maskOf(const std::vector<int>& cpus) {
  CpuMask mask;
  for (const int cpu : cpus) {
    mask.set(cpu);
  }
  return mask;
}

std::vector<int> allowedCpus() {
  std::vector<int> cpus;
  if (const std::optional<CpuMask> mask = currentMask()) {
    const size_t count = mask->count();
    for (int cpu = 0; cpus.size() < count; ++cpu) {
      if ((*mask)[cpu]) {
        cpus.push_back(cpu);
      }
    }
  } else {
    cpus.resize(std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMaxCpus));
    std::iota(cpus.begin(), cpus.end(), 0);
  }
  return cpus;
}

int currentCpu() {
  const int cpu = sched_getcpu();
  return cpu < kMaxCpus ? cpu : -1;
}

void bindThread(pthread_t thread, const CpuMask& cpus) {
  pthread_setaffinity_np(thread, sizeof(cpus), reinterpret_cast<const cpu_set_t*>(&cpus));
}

AffinityScope::~AffinityScope() {
  if (saved_) {
    bindThread(pthread_self(), *saved_);
  }
}

void AffinityScope::bind(const CpuMask& cpus) {
  const std::optional<CpuMask> before = currentMask();
  if (before && (*before & ~cpus).any()) {
    saved_ = before;
    bindThread(pthread_self(), cpus);
  }
}

}  // namespace linnet
