#include "base/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <system_error>
#include <utility>
#include <vector>

#include "base/failure.h"

namespace linnet {

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!file_.valid() || fstat(file_.get(), &status_) != 0) {
    failToRead(errno == ENOENT ? "no such file" : std::generic_category().message(errno));
  }
  if (!S_ISREG(status_.st_mode)) {
    failToRead(S_ISDIR(status_.st_mode) ? "it is a folder, not a file"
                                        : "it is not a regular file");
  }
  // A write that is under way, or that comes within the same tick, leaves the times as they are.
  // The coarsest tick is FAT's.
  constexpr std::time_t kTickSeconds = 2;
  wasFresh_ = status_.st_ctime + kTickSeconds >= std::time(nullptr);
}

Audience InputFile::audience() const {
  if ((status_.st_mode & S_IRGRP) == 0) {
    return Audience::nobody();
  }
  return {(status_.st_mode & S_IROTH) != 0, status_.st_gid};
}

void InputFile::read(size_t offset, std::span<std::byte> target) const {
  while (!target.empty()) {
    const ssize_t count =
        pread(file_.get(), target.data(), target.size(), static_cast<off_t>(offset));
    if (count > 0) {
      target = target.subspan(count);
      offset += count;
    } else if (count == 0) {
      failAsChanged();
    } else if (errno != EINTR) {
      failToRead(std::generic_category().message(errno));
    }
  }
}

BlobPtr InputFile::readAll() const {
  AlignedBytes bytes = allocateAligned(size());
  read(0, {bytes.get(), size()});
  if (checkForWrites()) {
    std::vector<std::byte> again(size());
    read(0, again);
    if (!std::equal(again.begin(), again.end(), bytes.get())) {
      failAsChanged();
    }
  }
  return Blob::adopt(std::move(bytes), size());
}

bool InputFile::checkForWrites() const {
  struct stat now = {};
  if (fstat(file_.get(), &now) != 0 || now.st_size != status_.st_size ||
      now.st_mtime != status_.st_mtime || now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    failAsChanged();
  }
  // The time of change cannot be put back, but a rename moves it too.
  return wasFresh_ || now.st_ctime != status_.st_ctime;
}

BlobPtr InputFile::map() const {
  const size_t bytes = size();
  if (bytes == 0) {
    return Blob::copyOf({});
  }
  void* const address = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file_.get(), 0);
  if (address == MAP_FAILED) {
    failToRead(std::generic_category().message(errno));
  }
  std::shared_ptr<const void> mapping(address, [bytes](void* start) { munmap(start, bytes); });
  return std::make_shared<Blob>(std::span(static_cast<const std::byte*>(address), bytes),
                                std::move(mapping), Blob::Backing::kMappedFile);
}

void InputFile::failAsChanged() const {
  failToRead("it has changed since it was opened; load it again");
}

void InputFile::failToRead(const std::string& cause) const {
  fail(ErrorCode::kIo, "cannot read ", quote(path_), ": ", cause);
}

}  // namespace linnet
