/// The calls that ask Linux about this process and its machine. sysfs.h parses the answers.
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <array>

#include "system/linux/sysfs.h"
#include "system/posix/posix.h"
#include "system/process.h"
#include "system/threads.h"

namespace linnet {

std::string readSystemFile(const std::string& path) {
  const posix::FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> block{};
  while (file.valid()) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count <= 0) {
      break;
    }
    text.append(block.data(), count);
  }
  if (text.ends_with('\n')) {
    text.pop_back();
  }
  return text;
}

Topology systemTopology() {
  return readTopology("", allowedCpus());
}

// Not getrusage, whose figure starts at that of the process that launched this one.
size_t peakResidentBytes() {
  const std::string status = readSystemFile("/proc/self/status");
  const size_t kilobytes = status.find_first_of("0123456789", status.find("\nVmHWM:"));
  return kilobytes == std::string::npos ? 0 : leadingNumber(&status[kilobytes]) * 1024;
}

void resetPeakResidentMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  constexpr char kResetPeak = '5';  // See proc(5).
  const posix::FileDescriptor file(open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const ssize_t written = write(file.get(), &kResetPeak, 1);
}

}  // namespace linnet
