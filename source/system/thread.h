#pragma once

#include <pthread.h>

#include <functional>

#include "system/affinity.h"
#include "system/fork.h"

namespace linnet {

/// A thread that takes none of the host's signals, and is joined on destruction. Unlike a
/// std::thread it can be destroyed in a forked child, where it does not exist.
class Thread {
 public:
  /// `main` must not throw. Fails with kOutOfMemory if the system allows no more threads.
  explicit Thread(std::function<void()> main);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread();

  void bind(const CpuMask& cpus) const;

  /// Whether it is running at this moment, rather than asleep or waiting for its turn.
  bool isOnCpu() const;

 private:
  std::function<void()> main_;
  pthread_t handle_{};
  int forkCount_ = forkCount();
};

}  // namespace linnet
