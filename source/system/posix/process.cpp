#include "system/process.h"

#include <unistd.h>

#include <csignal>

namespace linnet {

bool standardErrorIsTerminal() {
  return isatty(STDERR_FILENO) != 0;
}

void surviveFileSizeLimit() {
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

}  // namespace linnet
