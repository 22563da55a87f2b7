#include "command/files.h"

#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "command/failure.h"

namespace linnet::command {
namespace {

namespace fs = std::filesystem;

std::string lastSystemError() {
  return std::generic_category().message(errno);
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
    std::string bytes(fs::file_size(path), '\0');
    bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
    if (std::ferror(file.get()) == 0) {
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
  file_.reset(std::fopen(hiddenPath_.c_str(), "wbx"));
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
  check(std::rename(hiddenPath_.c_str(), path_.c_str()) == 0);
}

void PendingFile::check(bool succeeded) const {
  if (!succeeded) {
    const std::string cause = lastSystemError();
    fail(ErrorCode::kIo, "cannot write ", quote(path_.native()), ": ", cause);
  }
}

}  // namespace linnet::command
