#include "system/pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/arithmetic.h"
#include "base/failure.h"
#include "base/file_descriptor.h"

namespace linnet {
namespace {

constexpr int64_t kHugePageBytes = int64_t{2} << 20;

/// From here on, clearing a whole huge page is quicker than faulting small ones in.
constexpr int64_t kWorthHugePageBytes = kHugePageBytes / 4;

/// More than any machine can map, and far enough from overflow to round up.
constexpr int64_t kMostMappedBytes = int64_t{1} << 60;

[[noreturn]] void failToAllocate(int64_t bytes) {
  fail(ErrorCode::kOutOfMemory, "cannot allocate ", bytes, " bytes");
}

[[noreturn]] void failToStore(int64_t bytes, const std::string& folder, int error) {
  fail(ErrorCode::kIo, "cannot keep ", bytes, " bytes in the folder ", quote(folder), ": ",
       std::generic_category().message(error));
}

/// Returns an errno value, or 0.
int takeDiskSpace(int descriptor, int64_t bytes) {
  // Passing this limit would raise SIGXFSZ.
  rlimit limit = {};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) > limit.rlim_cur) {
    return EFBIG;
  }
  int error = EINTR;
  while (error == EINTR) {
    error = posix_fallocate(descriptor, 0, bytes);
  }
  return error;
}

}  // namespace

int64_t pageBytes() {
  static const int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

std::span<std::byte> mapPages(int64_t bytes) {
  if (bytes > kMostMappedBytes) {
    failToAllocate(bytes);
  }
  const bool hugeTail = bytes % kHugePageBytes >= kWorthHugePageBytes;
  const size_t size = roundUp(bytes, hugeTail ? kHugePageBytes : pageBytes());
  const size_t slack = size >= kHugePageBytes ? kHugePageBytes : 0;
  void* const address =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) {
    failToAllocate(bytes);
  }
  const std::span whole(static_cast<std::byte*>(address), size + slack);
  if (slack == 0) {
    return whole;
  }
  const size_t lead = -reinterpret_cast<uintptr_t>(address) % kHugePageBytes;
  unmapPages(whole.first(lead));
  unmapPages(whole.subspan(lead + size));
  madvise(whole.data() + lead, size, MADV_HUGEPAGE);
  return whole.subspan(lead, size);
}

void unmapPages(std::span<std::byte> pages) {
  if (!pages.empty()) {
    munmap(pages.data(), pages.size());
  }
}

void discardPages(std::span<std::byte> memory) {
  const size_t lead = -reinterpret_cast<uintptr_t>(memory.data()) % pageBytes();
  if (memory.size() > lead) {
    madvise(memory.data() + lead, (memory.size() - lead) / pageBytes() * pageBytes(),
            MADV_DONTNEED);
  }
}

void avoidHugePages(std::span<std::byte> pages) {
  madvise(pages.data(), pages.size(), MADV_NOHUGEPAGE);
}

std::shared_ptr<std::byte> ownPages(std::span<std::byte> pages) {
  return {pages.data(), [pages](std::byte*) { unmapPages(pages); }};
}

std::shared_ptr<std::byte> mapNewFile(int descriptor, int64_t bytes, const std::string& folder) {
  if (const int error = takeDiskSpace(descriptor, bytes); error != 0) {
    failToStore(bytes, folder, error);
  }
  void* const address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (address == MAP_FAILED) {
    failToStore(bytes, folder, errno);
  }
  return ownPages({static_cast<std::byte*>(address), static_cast<size_t>(bytes)});
}

std::shared_ptr<std::byte> mapTemporaryFile(const std::string& folder, int64_t bytes) {
  FileDescriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!file.valid()) {
    // Not every file system has unnamed files.
    std::string path = folder + "/.linnet-XXXXXX";
    file = FileDescriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file.valid()) {
      failToStore(bytes, folder, errno);
    }
    unlink(path.c_str());
  }
  return mapNewFile(file.get(), bytes, folder);
}

}  // namespace linnet
