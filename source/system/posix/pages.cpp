#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/failure.h"
#include "system/pages.h"
#include "system/posix/posix.h"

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

}  // namespace

int64_t pageBytes() {
  static const int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

std::span<std::byte> mapPages(int64_t bytes) {
  if (bytes > kMostMappedBytes) {
    failToAllocate(bytes);
  }
  // After a whole one, another is worth its memory only if it will be half full.
  const bool hugeTail =
      bytes % kHugePageBytes >= (bytes < kHugePageBytes ? kWorthHugePageBytes : kHugePageBytes / 2);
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
  posix::requestHugePages(whole.subspan(lead, size));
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
    posix::releasePages(memory.subspan(lead, (memory.size() - lead) / pageBytes() * pageBytes()));
  }
}

void avoidHugeTail(std::span<std::byte> memory) {
  if (std::ssize(memory) >= kWorthHugePageBytes) {
    avoidHugePages(memory.last(memory.size() % kHugePageBytes));
  }
}

std::shared_ptr<std::byte> ownPages(std::span<std::byte> pages) {
  return {pages.data(), [pages](std::byte*) { unmapPages(pages); }};
}

}  // namespace linnet
