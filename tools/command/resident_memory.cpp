#include "command/resident_memory.h"

#include <fstream>
#include <string>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace linnet::command {

void resetPeakResidentMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  constexpr int kResetPeak = 5;  // See proc(5).
  std::ofstream("/proc/self/clear_refs") << kResetPeak;
}

// Not getrusage, whose figure starts at that of the process that launched this one.
size_t peakResidentBytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  size_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024;
}

}  // namespace linnet::command
