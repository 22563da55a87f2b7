#include <pthread.h>

#include <atomic>

#include "system/fork.h"

namespace linnet {
namespace {

struct ForkWatch {
  ForkWatch();

  void lockAll() {
    listMutex.lock();
    for (std::mutex& mutex : mutexes) {
      mutex.lock();
    }
  }

  void unlockAll() {
    for (std::mutex& mutex : mutexes) {
      mutex.unlock();
    }
    listMutex.unlock();
  }

  std::mutex listMutex;
  std::list<std::mutex> mutexes;
  std::atomic<int> forks = 0;
};

/// Never destroyed, as the host's own static objects may hold sessions.
ForkWatch& forkWatch() {
  static auto* const watch = new ForkWatch;
  return *watch;
}

ForkWatch::ForkWatch() {
  pthread_atfork([] { forkWatch().lockAll(); }, [] { forkWatch().unlockAll(); },
                 [] {
                   ++forkWatch().forks;
                   forkWatch().unlockAll();
                 });
}

}  // namespace

int forkCount() {
  return forkWatch().forks.load(std::memory_order_relaxed);
}

ForkSafeMutex::ForkSafeMutex() {
  ForkWatch& watch = forkWatch();
  const std::lock_guard lock(watch.listMutex);
  mutex_ = watch.mutexes.emplace(watch.mutexes.end());
}

ForkSafeMutex::~ForkSafeMutex() {
  ForkWatch& watch = forkWatch();
  const std::lock_guard lock(watch.listMutex);
  watch.mutexes.erase(mutex_);
}

}  // namespace linnet
