/// What the files of posix/ share, and what they need from the folder of each POSIX system.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <span>
#include <string>
#include <utility>

namespace linnet::posix {

/// Owns a file descriptor. A negative one stands for none.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int descriptor) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}

  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }

  ~FileDescriptor() { close(); }

  bool valid() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }

  /// False if it fails, which may be when a full disk shows.
  bool close() { return !valid() || ::close(std::exchange(descriptor_, -1)) == 0; }

 private:
  int descriptor_ = -1;
};

// POSIX lacks the rest, or systems disagree on it, so each system's folder defines it.

/// Opens a new file in `folder` that has no name. Invalid if the file system has no such files.
FileDescriptor openUnnamedFile(const std::string& folder, mode_t mode);

/// Gives such a file its first name, or returns false and sets errno.
bool nameUnnamedFile(const FileDescriptor& file, const std::string& path);
bool canNameUnnamedFiles();

/// Grows a file and takes the disk space for it. Returns an errno value, or 0.
int takeDiskSpace(const FileDescriptor& file, int64_t bytes);

std::timespec modificationTime(const struct stat& status);

/// Asks that these pages be huge ones. It is only a hint.
void requestHugePages(std::span<std::byte> pages);

/// Frees the memory of whole pages at once. Those of a file are read again if they are touched.
void releasePages(std::span<const std::byte> pages);

void nameCallingThread(const char* name);

}  // namespace linnet::posix
