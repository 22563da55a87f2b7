#include "system/thread.h"

#include <csignal>
#include <ctime>
#include <system_error>
#include <utility>

#include "base/failure.h"

namespace linnet {

Thread::Thread(std::function<void()> main) : main_(std::move(main)) {
  // A thread starts with its creator's mask. Faults and profilers must still get through.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
    sigdelset(&blocked, number);
  }
  const auto start = [](void* self) -> void* {
    pthread_setname_np(pthread_self(), "linnet-worker");
    static_cast<Thread*>(self)->main_();
    return nullptr;
  };
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  const int error = pthread_create(&handle_, nullptr, start, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) {
    fail(ErrorCode::kOutOfMemory,
         "cannot start a thread: ", std::generic_category().message(error));
  }
}

Thread::~Thread() {
  if (forkCount_ == forkCount()) {
    pthread_join(handle_, nullptr);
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

}  // namespace linnet
