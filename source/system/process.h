/// What a program asks about its own process. The library itself calls none of these.
#pragma once

#include <cstddef>

namespace linnet {

/// The most memory that the process has had resident, or 0 if the system does not say.
size_t peakResidentBytes();

/// Starts that peak afresh, where the system allows.
void resetPeakResidentMemory();

bool standardInputIsTerminal();
bool standardOutputIsTerminal();
bool standardErrorIsTerminal();

/// The columns of the terminal on standard output, or 0 if there is none.
size_t terminalWidth();

/// From now on a write beyond the limit on file sizes fails, and does not kill the process.
void surviveFileSizeLimit();

/// While it lives, the first Ctrl-C calls `action` in the place of ending the process, unless the
/// process ignores it. That is a signal handler, so it may do little more than set atomic flags.
/// There can be only one at a time.
class InterruptHandler {
 public:
  InterruptHandler(void (*action)(void*), void* argument);
  InterruptHandler(const InterruptHandler&) = delete;
  InterruptHandler& operator=(const InterruptHandler&) = delete;
  ~InterruptHandler();
};

}  // namespace linnet
