#include <pthread.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "base/failure.h"
#include "system/posix/posix.h"
#include "system/threads.h"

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
    posix::nameCallingThread("linnet-worker");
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

}  // namespace linnet
