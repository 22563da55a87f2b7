#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <thread>

namespace linnet::test {

inline bool isEmulated() {
  return std::getenv("QEMU_CPU") != nullptr;
}

/// ThreadSanitizer and QEMU's user mode cannot start threads in the child of a threaded process.
inline bool childrenCanStartThreads() {
#if defined(__SANITIZE_THREAD__)
  return false;
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
  return false;
#endif
#endif
  return !isEmulated();
}

inline bool isOtherAndAwake(const std::filesystem::directory_entry& thread) {
  pid_t id = 0;
  std::string name;
  std::string state;
  std::ifstream stat(thread.path() / "stat");
  return stat >> id >> name >> state && id != gettid() && state != "S";
}

/// A thread allocates as it starts. GCC 12's AddressSanitizer, unlike the C library, does not guard
/// its allocator against a fork, so a child would inherit that thread's lock and hang. One that
/// sleeps, or has long been awake, is past that.
inline void awaitStartingThreads() {
  constexpr int kMostScans = 200;
  // Twice, as a thread also sleeps while it waits for that lock.
  for (int scan = 0, calmScans = 0; scan < kMostScans && calmScans < 2; ++scan) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::filesystem::directory_iterator threads("/proc/self/task");
    calmScans = std::ranges::any_of(threads, isOtherAndAwake) ? 0 : calmScans + 1;
  }
}

/// Runs `action` in a forked child. Returns 0 if its expectations held, 1 if not, or minus the
/// signal that ended it: a child that hangs gets SIGALRM.
inline int runInChild(const std::function<void()>& action) {
#ifdef __SANITIZE_ADDRESS__
  awaitStartingThreads();
#endif
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    EXPECT_NO_THROW(action());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) {
    return 1;
  }
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace linnet::test
