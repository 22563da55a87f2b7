/// Starts threads, places them on CPUs, and puts them to sleep.
#pragma once

#include <atomic>
#include <bitset>
#include <cstdint>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "system/fork.h"

namespace linnet {

/// As many CPUs as a Linux kernel can be built for.
inline constexpr int kMaxCpus = 8192;

using CpuMask = std::bitset<kMaxCpus>;

inline CpuMask maskOf(const std::vector<int>& cpus) {
  CpuMask mask;
  for (const int cpu : cpus) {
    mask.set(cpu);
  }
  return mask;
}

/// The CPUs that the calling thread may run on, ascending. Never empty.
std::vector<int> allowedCpus();

/// Where the calling thread is running, or -1. It is quick enough to call for every loop.
int currentCpu();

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

/// A thread that takes none of the host's signals, and is joined on destruction. Unlike a
/// std::thread it can be destroyed in a forked child, where it does not exist.
class Thread {
 public:
  /// `main` must not throw. Fails with kOutOfMemory if the system allows no more threads.
  explicit Thread(std::function<void()> main);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();

  /// Binding is only a help to speed, so where the system refuses it the thread stays as it was.
  void bind(const CpuMask& cpus) const;

  /// Whether it is running at this moment, rather than asleep or waiting for its turn.
  bool isOnCpu() const;

 private:
  std::function<void()> main_;
  std::thread::native_handle_type handle_{};
  int forkCount_ = forkCount();
};

/// Sleeps until `word` no longer holds `value`.
void sleepWhileEqual(const std::atomic<uint32_t>& word, uint32_t value);

/// Call it after changing a word that a thread may be sleeping on.
void wakeSleeper(const std::atomic<uint32_t>& word);

}  // namespace linnet
