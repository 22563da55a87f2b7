#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "system/files.h"
#include "system/pages.h"
#include "system/posix/posix.h"

namespace linnet {
namespace {

using posix::FileDescriptor;

/// Narrowed by the umask.
constexpr mode_t kNewFileMode = 0666;
constexpr mode_t kPrivateMode = 0600;

/// The permissions that a file of this group may have.
mode_t allowedMode(const ReadAccess& access, gid_t group) {
  return S_IRWXU | (access.everyone || access.group == group ? S_IRWXG : 0) |
         (access.everyone ? S_IRWXO : 0);
}

gid_t groupOfNewFiles(const std::string& folder) {
  struct stat status = {};
  const bool inherits = stat(folder.c_str(), &status) == 0 && (status.st_mode & S_ISGID) != 0;
  return inherits ? status.st_gid : getegid();
}

/// A write that passed the limit would raise SIGXFSZ, which kills the process.
bool passesFileSizeLimit(uint64_t bytes) {
  rlimit limit = {};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur;
}

[[noreturn]] void failToStore(int64_t bytes, const std::string& folder, int error) {
  fail(ErrorCode::kIo, "cannot keep ", bytes, " bytes in the folder ", quote(folder), ": ",
       std::generic_category().message(error));
}

std::shared_ptr<std::byte> mapNewFile(const FileDescriptor& file, int64_t bytes,
                                      const std::string& folder) {
  const int error = passesFileSizeLimit(bytes) ? EFBIG : posix::takeDiskSpace(file, bytes);
  if (error != 0) {
    failToStore(bytes, folder, error);
  }
  void* const address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) {
    failToStore(bytes, folder, errno);
  }
  return ownPages({static_cast<std::byte*>(address), static_cast<size_t>(bytes)});
}

}  // namespace

struct AtomicFile::State {
  /// Refuses with the cause in errno.
  void check(bool succeeded) const;

  /// Of the file that is replaced, if any, as far as this process may.
  void takeOwnerAndPermissions();

  /// Gives the file a name beside its path that no other has, unless it has one. If the file is not
  /// open yet, this creates it.
  void takeTemporaryName();

  std::string path;
  ReadAccess access;
  std::optional<struct stat> replaced;
  mode_t firstMode = 0;
  std::string temporaryPath;  ///< Empty while the file has no name, and once it is committed.
  FileDescriptor file;
};

AtomicFile::AtomicFile(std::string path, const ReadAccess& access)
    : state_(std::make_unique<State>()) {
  namespace fs = std::filesystem;
  State& state = *state_;
  if (struct stat status = {}; stat(path.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) {
      fail(ErrorCode::kIo, "cannot write ", quote(path), ": ",
           S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
    }
    state.replaced = status;
  }
  if (std::error_code error; fs::is_symlink(path, error)) {
    const fs::path target = fs::canonical(path, error);
    path = error ? path : target.string();
  }
  const std::string folder = fs::path(path).replace_filename(".");
  state.path = std::move(path);
  state.access = access;
  state.firstMode =
      state.replaced ? kPrivateMode : kNewFileMode & allowedMode(access, groupOfNewFiles(folder));
  if (posix::canNameUnnamedFiles()) {
    state.file = posix::openUnnamedFile(folder, state.firstMode);
  }
  if (!state.file.valid()) {
    state.takeTemporaryName();
  }
}

AtomicFile::~AtomicFile() {
  if (!state_->temporaryPath.empty()) {
    unlink(state_->temporaryPath.c_str());
  }
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  if (passesFileSizeLimit(size_ + bytes.size())) {
    errno = EFBIG;
    state_->check(false);
  }
  while (!bytes.empty()) {
    const ssize_t written = write(state_->file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) {
      continue;
    }
    state_->check(written > 0);
    bytes = bytes.subspan(written);
    size_ += written;
  }
}

void AtomicFile::padTo(size_t alignment) {
  append(std::vector<std::byte>((alignment - size_ % alignment) % alignment));
}

std::shared_ptr<std::byte> AtomicFile::map(int64_t bytes) {
  return mapNewFile(state_->file, bytes, std::filesystem::path(state_->path).parent_path());
}

void AtomicFile::close() {
  state_->takeOwnerAndPermissions();
  state_->takeTemporaryName();
  state_->check(state_->file.close());
}

void AtomicFile::commit(Flush flush) {
  State& state = *state_;
  if (state.file.valid()) {
    state.takeOwnerAndPermissions();
    state.check(flush == Flush::kNo || fsync(state.file.get()) == 0);
    // A link cannot replace a file, so even an unnamed one arrives by a rename.
    state.takeTemporaryName();
  }
  state.check(std::rename(state.temporaryPath.c_str(), state.path.c_str()) == 0);
  state.temporaryPath.clear();
}

void AtomicFile::State::check(bool succeeded) const {
  if (!succeeded) {
    const std::string cause =
        errno == ENOENT ? "its folder does not exist" : std::generic_category().message(errno);
    fail(ErrorCode::kIo, "cannot write ", quote(path), ": ", cause);
  }
}

void AtomicFile::State::takeOwnerAndPermissions() {
  if (!replaced) {
    return;
  }
  constexpr auto kSameOwner = static_cast<uid_t>(-1);
  const uid_t owner = access.everyone ? replaced->st_uid : kSameOwner;
  const bool keepsGroup = fchown(file.get(), owner, replaced->st_gid) == 0 ||
                          fchown(file.get(), kSameOwner, replaced->st_gid) == 0;
  mode_t mode = replaced->st_mode & allowedMode(access, replaced->st_gid);
  if (!keepsGroup) {
    // The members of the new group were among the others.
    mode = (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3;
  }
  // Where that fails, as on FAT, files have no permissions of their own.
  fchmod(file.get(), mode);
}

void AtomicFile::State::takeTemporaryName() {
  static std::atomic<unsigned> counter;
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  while (temporaryPath.empty()) {
    std::string name = folder / concat(".linnet-", getpid(), "-", counter++, ".tmp");
    bool named = false;
    if (file.valid()) {
      named = posix::nameUnnamedFile(file, name);
    } else {
      file = FileDescriptor(open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, firstMode));
      named = file.valid();
    }
    check(named || errno == EEXIST);
    if (named) {
      temporaryPath = std::move(name);
    }
  }
}

std::shared_ptr<std::byte> mapTemporaryFile(const std::string& folder, int64_t bytes) {
  FileDescriptor file = posix::openUnnamedFile(folder, kPrivateMode);
  if (!file.valid()) {
    // Not every file system has unnamed files.
    std::string path = folder + "/.linnet-XXXXXX";
    file = FileDescriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file.valid()) {
      failToStore(bytes, folder, errno);
    }
    unlink(path.c_str());
  }
  return mapNewFile(file, bytes, folder);
}

std::string makePrivateFolder(const std::string& folder) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(folder, error);
  std::filesystem::path made;
  for (auto part = path.begin(); !error && part != path.end(); ++part) {
    made /= *part;
    if (mkdir(made.c_str(), S_IRWXU) != 0) {
      const int cause = errno == EEXIST ? ENOTDIR : errno;
      if (!std::filesystem::is_directory(made, error)) {
        error.assign(cause, std::generic_category());
      }
    }
  }
  if (error) {
    fail(ErrorCode::kIo, "cannot use the folder ", quote(folder), ": ", error.message());
  }
  return path.string();
}

}  // namespace linnet
