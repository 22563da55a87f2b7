#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "system/process.h"

namespace linnet {
namespace {

std::atomic<void (*)(void*)> interruptAction;
std::atomic<void*> interruptArgument;
struct sigaction formerInterruptHandling;

}  // namespace

bool standardInputIsTerminal() {
  return isatty(STDIN_FILENO) != 0;
}

bool standardOutputIsTerminal() {
  return isatty(STDOUT_FILENO) != 0;
}

bool standardErrorIsTerminal() {
  return isatty(STDERR_FILENO) != 0;
}

size_t terminalWidth() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

void surviveFileSizeLimit() {
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

InterruptHandler::InterruptHandler(void (*action)(void*), void* argument) {
  interruptAction = action;
  interruptArgument = argument;
  struct sigaction handling {};
  handling.sa_handler = [](int) { interruptAction.load()(interruptArgument); };
  handling.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, nullptr, &formerInterruptHandling);
  if (formerInterruptHandling.sa_handler != SIG_IGN) {
    sigaction(SIGINT, &handling, nullptr);
  }
}

InterruptHandler::~InterruptHandler() {
  sigaction(SIGINT, &formerInterruptHandling, nullptr);
}

}  // namespace linnet
