#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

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

/// Runs `action` in a forked child. Returns 0 if its expectations held, 1 if not, or minus the
/// signal that ended it: a child that hangs gets SIGALRM.
inline int runInChild(const std::function<void()>& action) {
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
