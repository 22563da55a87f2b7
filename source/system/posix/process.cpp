#include <unistd.h>

#include <csignal>

#include "system/process.h"

namespace linnet {

bool standardErrorIsTerminal() {
  return isatty(STDERR_FILENO) != 0;
}

void surviveFileSizeLimit() {
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

}  // namespace linnet
