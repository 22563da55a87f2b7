#include "command/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <random>
#include <system_error>
#include <utility>

#include "command/failure.h"

namespace linnet::command {
namespace {

namespace fs = std::filesystem;

std::string lastSystemError() {
  return std::generic_category().message(errno);
}

/// The time of modification is in nanoseconds.
std::pair<off_t, int64_t> sizeAndTimeOf(std::FILE* file) {
  struct stat status = {};
  fstat(fileno(file), &status);
  return {status.st_size, status.st_mtim.tv_sec * int64_t{1'000'000'000} + status.st_mtim.tv_nsec};
}

/// Reading a device may never end, and replacing one would break the system.
void refuseSpecialFile(const char* verb, const fs::path& path) {
  std::error_code leftForOpening;
  const fs::file_status status = fs::status(path, leftForOpening);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    fail(ErrorCode::kIo, "cannot ", verb, " ", quote(path.native()), ": ",
         fs::is_directory(status) ? "it is a folder" : "it is not a regular file");
  }
}

}  // namespace

std::string readFile(const std::string& path) {
  refuseSpecialFile("read", path);
  if (const FileHandle file{std::fopen(path.c_str(), "rb"), std::fclose}) {
    const auto before = sizeAndTimeOf(file.get());
    std::string bytes(before.first, '\0');
    const size_t count = std::fread(bytes.data(), 1, bytes.size(), file.get());
    if (std::ferror(file.get()) == 0) {
      if (count != bytes.size() || sizeAndTimeOf(file.get()) != before) {
        fail(ErrorCode::kIo, "cannot read ", quote(path), ": it changed while it was read");
      }
      return bytes;
    }
  }
  const std::string cause = lastSystemError();
  fail(ErrorCode::kIo, "cannot read ", quote(path), ": ", cause);
}

PendingFile::PendingFile(const fs::path& path) : path_(path), file_(nullptr, std::fclose) {
  refuseSpecialFile("write", path);
  if (fs::exists(path)) {
    path_ = fs::canonical(path);  // So that a symbolic link is followed, not replaced.
  }
  hiddenPath_ = path_.parent_path() / concat(".linnet-", getpid(), "-", std::random_device()());
  const int descriptor = open(hiddenPath_.c_str(), O_CREAT | O_EXCL | O_WRONLY, S_IRUSR | S_IWUSR);
  check(descriptor >= 0);
  file_.reset(fdopen(descriptor, "wb"));
  check(file_ != nullptr);
}

PendingFile::~PendingFile() {
  unlink(hiddenPath_.c_str());
}

void PendingFile::append(std::string_view bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) == 1);
}

void PendingFile::close() {
  check(std::fclose(file_.release()) == 0);
}

void PendingFile::commit() {
  setPermissions();
  check(std::rename(hiddenPath_.c_str(), path_.c_str()) == 0);
}

void PendingFile::setPermissions() const {
  const mode_t mask = umask(0);
  umask(mask);
  mode_t mode = 0666 & ~mask;
  if (struct stat replaced = {}; stat(path_.c_str(), &replaced) == 0) {
    mode = replaced.st_mode & 0777;
    if (lchown(hiddenPath_.c_str(), replaced.st_uid, replaced.st_gid) != 0 &&
        lchown(hiddenPath_.c_str(), static_cast<uid_t>(-1), replaced.st_gid) != 0) {
      // The members of the new group were among the others.
      mode = (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3;
    }
  }
  // Where that fails, as on FAT, files have no permissions of their own.
  chmod(hiddenPath_.c_str(), mode);
}

void PendingFile::check(bool succeeded) const {
  if (!succeeded) {
    const std::string cause = lastSystemError();
    fail(ErrorCode::kIo, "cannot write ", quote(path_.native()), ": ", cause);
  }
}

}  // namespace linnet::command
