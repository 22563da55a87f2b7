/// A forked child has a copy of all memory, but none of the other threads.
#pragma once

#include <list>
#include <mutex>

namespace linnet {

/// How many forks lie between the first call and this process. Something made under another count
/// came from an ancestor.
int forkCount();

/// A mutex that a child never inherits locked, as `fork` waits for it. Whoever holds one must not
/// lock, make or destroy another.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();

  void lock() { mutex_->lock(); }
  void unlock() { mutex_->unlock(); }

 private:
  std::list<std::mutex>::iterator mutex_;
};

}  // namespace linnet
