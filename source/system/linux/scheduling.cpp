/// The part of system/threads.h that POSIX lacks: affinity, and sleeping on a word.
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <numeric>

#include "system/posix/posix.h"
#include "system/threads.h"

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

void bindThread(pthread_t thread, const CpuMask& cpus) {
  pthread_setaffinity_np(thread, sizeof(cpus), reinterpret_cast<const cpu_set_t*>(&cpus));
}

}  // namespace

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

void Thread::bind(const CpuMask& cpus) const {
  if (forkCount_ == forkCount()) {
    bindThread(handle_, cpus);
  }
}

bool Thread::isOnCpu() const {
  // Its CPU time counts nanoseconds, so it moves on between two readings if it moves at all.
  clockid_t clock = 0;
  timespec first = {};
  timespec second = {};
  return forkCount_ == forkCount() && pthread_getcpuclockid(handle_, &clock) == 0 &&
         clock_gettime(clock, &first) == 0 && clock_gettime(clock, &second) == 0 &&
         (first.tv_nsec != second.tv_nsec || first.tv_sec != second.tv_sec);
}

void sleepWhileEqual(const std::atomic<uint32_t>& word, uint32_t value) {
  while (word.load() == value) {
    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
  }
}

void wakeSleeper(const std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

void posix::nameCallingThread(const char* name) {
  pthread_setname_np(pthread_self(), name);
}

}  // namespace linnet
