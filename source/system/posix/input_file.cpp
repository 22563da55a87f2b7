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
#include "system/files.h"
#include "system/pages.h"
#include "system/posix/posix.h"

namespace linnet {
namespace {

/// A neighbour that shares the first or last page only has to fault it in again.
void dropMappedPages(std::span<const std::byte> bytes) {
  const uintptr_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % pageBytes();
  posix::releasePages({bytes.data() - lead, bytes.size() + lead});
}

}  // namespace

struct InputFile::State {
  posix::FileDescriptor file;
  struct stat status = {};

  /// Whether it had changed so lately, when it was opened, that its times prove nothing.
  bool wasFresh = false;
};

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::string path) : path_(std::move(path)), state_(std::make_unique<State>()) {
  auto& [file, status, wasFresh] = *state_;
  file = posix::FileDescriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.valid() || fstat(file.get(), &status) != 0) {
    failToRead(errno == ENOENT ? "no such file" : std::generic_category().message(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    failToRead(S_ISDIR(status.st_mode) ? "it is a folder, not a file" : "it is not a regular file");
  }
  // A write that is under way, or that comes within the same tick, leaves the times as they are.
  // The coarsest tick is FAT's.
  constexpr std::time_t kTickSeconds = 2;
  wasFresh = status.st_ctime + kTickSeconds >= std::time(nullptr);
}

InputFile::InputFile(InputFile&& other) noexcept = default;
InputFile& InputFile::operator=(InputFile&& other) noexcept = default;
InputFile::~InputFile() = default;

size_t InputFile::size() const {
  return static_cast<size_t>(state_->status.st_size);
}

ReadAccess InputFile::readAccess() const {
  if ((state_->status.st_mode & S_IRGRP) == 0) {
    return ReadAccess::ownerOnly();
  }
  return {(state_->status.st_mode & S_IROTH) != 0, state_->status.st_gid};
}

void InputFile::read(size_t offset, std::span<std::byte> target) const {
  while (!target.empty()) {
    const ssize_t count =
        pread(state_->file.get(), target.data(), target.size(), static_cast<off_t>(offset));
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
  const struct stat& then = state_->status;
  if (fstat(state_->file.get(), &now) != 0 || now.st_size != then.st_size ||
      now.st_mtime != then.st_mtime ||
      posix::modificationTime(now).tv_nsec != posix::modificationTime(then).tv_nsec) {
    failAsChanged();
  }
  // The time of change cannot be put back, but a rename moves it too.
  return state_->wasFresh || now.st_ctime != then.st_ctime;
}

BlobPtr InputFile::map() const {
  const size_t bytes = size();
  if (bytes == 0) {
    return Blob::copyOf({});
  }
  void* const address = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, state_->file.get(), 0);
  if (address == MAP_FAILED) {
    failToRead(std::generic_category().message(errno));
  }
  std::shared_ptr<const void> mapping(address, [bytes](void* start) { munmap(start, bytes); });
  return std::make_shared<Blob>(std::span(static_cast<const std::byte*>(address), bytes),
                                std::move(mapping), Blob::Backing::kMappedFile, dropMappedPages);
}

void InputFile::failAsChanged() const {
  failToRead("it has changed since it was opened; load it again");
}

void InputFile::failToRead(const std::string& cause) const {
  fail(ErrorCode::kIo, "cannot read ", quote(path_), ": ", cause);
}

}  // namespace linnet
