/// Linux's own calls for files and pages.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "system/pages.h"
#include "system/posix/posix.h"

namespace linnet {
namespace {

/// An unprivileged process can name an unnamed file only through its link in this folder.
constexpr const char* kDescriptorFolder = "/proc/self/fd/";

}  // namespace

posix::FileDescriptor posix::openUnnamedFile(const std::string& folder, mode_t mode) {
  return FileDescriptor(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
}

bool posix::nameUnnamedFile(const FileDescriptor& file, const std::string& path) {
  const std::string link = concat(kDescriptorFolder, file.get());
  return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool posix::canNameUnnamedFiles() {
  return access(kDescriptorFolder, F_OK) == 0;
}

int posix::takeDiskSpace(const FileDescriptor& file, int64_t bytes) {
  int error = EINTR;
  while (error == EINTR) {
    error = posix_fallocate(file.get(), 0, bytes);
  }
  return error;
}

std::timespec posix::modificationTime(const struct stat& status) {
  return status.st_mtim;
}

void posix::requestHugePages(std::span<std::byte> pages) {
  madvise(pages.data(), pages.size(), MADV_HUGEPAGE);
}

void avoidHugePages(std::span<std::byte> pages) {
  madvise(pages.data(), pages.size(), MADV_NOHUGEPAGE);
}

void posix::releasePages(std::span<const std::byte> pages) {
  madvise(const_cast<std::byte*>(pages.data()), pages.size(), MADV_DONTNEED);
}

}  // namespace linnet
