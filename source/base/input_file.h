#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <span>
#include <string>

#include "base/audience.h"
#include "base/blob.h"
#include "base/file_descriptor.h"

namespace linnet {

/// A regular file, open for reading. Failures are ErrorCode::kIo, with the path and the cause.
class InputFile {
 public:
  explicit InputFile(std::string path);

  const std::string& path() const { return path_; }

  /// These two are as they were when it was opened.
  size_t size() const { return static_cast<size_t>(status_.st_size); }
  Audience audience() const;

  /// Fills all of `target`. Several threads may read at once.
  void read(size_t offset, std::span<std::byte> target) const;

  /// A copy of all its bytes, which fails if they change meanwhile.
  BlobPtr readAll() const;

  /// For the end of a reading. Fails if the file's size or time shows a write since it was opened.
  /// True if there may have been one that they do not show, which a second reading would.
  bool checkForWrites() const;

  /// All its bytes, mapped read-only. The file must not change while the blob lives.
  BlobPtr map() const;

  [[noreturn]] void failAsChanged() const;

 private:
  [[noreturn]] void failToRead(const std::string& cause) const;

  std::string path_;
  FileDescriptor file_;
  struct stat status_ = {};
  bool wasFresh_ = false;
};

}  // namespace linnet
