#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "base/failure.h"

namespace linnet {
namespace {

/// Narrowed by the umask.
constexpr mode_t kNewFileMode = 0666;

constexpr const char* kDescriptorFolder = "/proc/self/fd/";

/// Invalid if the system cannot make an unnamed file there, or could not name it later.
FileDescriptor openUnnamed([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (access(kDescriptorFolder, F_OK) == 0) {
    return FileDescriptor(
        open(folder.empty() ? "." : folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, kNewFileMode));
  }
#endif
  return {};
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    fail(ErrorCode::kIo, "cannot write ", quote(path_), ": ",
         fs::is_directory(status) ? "it is a folder" : "it is not a regular file");
  }
  if (fs::is_symlink(path_, error)) {
    const fs::path target = fs::canonical(path_, error);
    path_ = error ? path_ : target.string();
  }
  file_ = openUnnamed(fs::path(path_).parent_path());
  if (!file_.valid()) {
    takeTemporaryName();
  }
}

AtomicFile::~AtomicFile() {
  if (!temporaryPath_.empty()) {
    unlink(temporaryPath_.c_str());
  }
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) {
      continue;
    }
    check(written > 0);
    bytes = bytes.subspan(written);
    size_ += written;
  }
}

void AtomicFile::padTo(size_t alignment) {
  append(std::vector<std::byte>((alignment - size_ % alignment) % alignment));
}

void AtomicFile::commit(Flush flush) {
  check(flush == Flush::kNo || fsync(file_.get()) == 0);
  // A link cannot replace a file, so even an unnamed one arrives by a rename.
  if (temporaryPath_.empty()) {
    takeTemporaryName();
  }
  check(std::rename(temporaryPath_.c_str(), path_.c_str()) == 0);
  temporaryPath_.clear();
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) {
    const std::string cause =
        errno == ENOENT ? "its folder does not exist" : std::generic_category().message(errno);
    fail(ErrorCode::kIo, "cannot write ", quote(path_), ": ", cause);
  }
}

void AtomicFile::takeTemporaryName() {
  static std::atomic<unsigned> counter;
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path();
  while (temporaryPath_.empty()) {
    std::string name = folder / concat(".linnet-", getpid(), "-", counter++, ".tmp");
    bool named = false;
    if (file_.valid()) {
      const std::string source = concat(kDescriptorFolder, file_.get());
      named = linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    } else {
      file_ =
          FileDescriptor(open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, kNewFileMode));
      named = file_.valid();
    }
    check(named || errno == EEXIST);
    if (named) {
      temporaryPath_ = std::move(name);
    }
  }
}

}  // namespace linnet
