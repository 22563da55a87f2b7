#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/resource.h>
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
constexpr mode_t kPrivateMode = 0600;

constexpr const char* kDescriptorFolder = "/proc/self/fd/";

/// Invalid if the system cannot make an unnamed file there, or could not name it later.
FileDescriptor openUnnamed([[maybe_unused]] const std::string& folder,
                           [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  if (access(kDescriptorFolder, F_OK) == 0) {
    return FileDescriptor(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  }
#endif
  return {};
}

/// The permissions that a file of this group may have.
mode_t allowedMode(const Audience& audience, gid_t group) {
  return S_IRWXU | (audience.everyone || audience.group == group ? S_IRWXG : 0) |
         (audience.everyone ? S_IRWXO : 0);
}

gid_t groupOfNewFiles(const std::string& folder) {
  struct stat status = {};
  const bool inherits = stat(folder.c_str(), &status) == 0 && (status.st_mode & S_ISGID) != 0;
  return inherits ? status.st_gid : getegid();
}

}  // namespace

AtomicFile::AtomicFile(std::string path, const Audience& audience)
    : path_(std::move(path)), audience_(audience) {
  namespace fs = std::filesystem;
  if (struct stat status = {}; stat(path_.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) {
      fail(ErrorCode::kIo, "cannot write ", quote(path_), ": ",
           S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
    }
    replaced_ = status;
  }
  if (std::error_code error; fs::is_symlink(path_, error)) {
    const fs::path target = fs::canonical(path_, error);
    path_ = error ? path_ : target.string();
  }
  const std::string folder = fs::path(path_).replace_filename(".");
  firstMode_ =
      replaced_ ? kPrivateMode : kNewFileMode & allowedMode(audience, groupOfNewFiles(folder));
  file_ = openUnnamed(folder, firstMode_);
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
  // Passing this limit would raise SIGXFSZ.
  if (rlimit limit = {};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ + bytes.size() > limit.rlim_cur) {
    errno = EFBIG;
    check(false);
  }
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
  if (replaced_) {
    takeOwnerAndPermissions();
  }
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

void AtomicFile::takeOwnerAndPermissions() {
  constexpr auto kSameOwner = static_cast<uid_t>(-1);
  const uid_t owner = audience_.everyone ? replaced_->st_uid : kSameOwner;
  const bool keepsGroup = fchown(file_.get(), owner, replaced_->st_gid) == 0 ||
                          fchown(file_.get(), kSameOwner, replaced_->st_gid) == 0;
  mode_t mode = replaced_->st_mode & allowedMode(audience_, replaced_->st_gid);
  if (!keepsGroup) {
    // The members of the new group were among the others.
    mode = (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3;
  }
  // Where that fails, as on FAT, files have no permissions of their own.
  fchmod(file_.get(), mode);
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
      file_ = FileDescriptor(open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, firstMode_));
      named = file_.valid();
    }
    check(named || errno == EEXIST);
    if (named) {
      temporaryPath_ = std::move(name);
    }
  }
}

}  // namespace linnet
