#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "base/audience.h"
#include "base/file_descriptor.h"

namespace linnet {

/// Writes a file that appears whole or not at all. Until `commit`, whatever is at the path stays
/// as it was, and mappings of it stay valid afterwards too. Where the file system has unnamed
/// files, even a killed writer leaves nothing behind. Failures are ErrorCode::kIo.
class AtomicFile {
 public:
  /// The folder must exist. A symbolic link is followed; a folder or a device is refused. The file
  /// gets the permissions of the one that it replaces, or else those that the umask leaves, but is
  /// at no time open to anyone outside `audience`.
  AtomicFile(std::string path, const Audience& audience);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::span<const std::byte> bytes);

  /// Appends zeros until the size is a multiple of `alignment`.
  void padTo(size_t alignment);

  /// The bytes appended so far.
  size_t size() const { return size_; }

  /// Open for reading and writing, for a caller that would rather size and map the file itself.
  int descriptor() const { return file_.get(); }

  /// Whether `commit` waits for the disk, so that the file is whole even after a power cut. A file
  /// that checks its own bytes need not.
  enum class Flush { kToDisk, kNo };

  /// Puts the file at its path. Of several writers, the last to commit wins.
  void commit(Flush flush = Flush::kToDisk);

 private:
  /// Refuses with the cause in errno.
  void check(bool succeeded) const;

  /// Of the file that is replaced, as far as this process may.
  void takeOwnerAndPermissions();

  /// Gives the file a name beside its path that no other has, creating it if it is not open.
  void takeTemporaryName();

  std::string path_;
  Audience audience_;
  std::optional<struct stat> replaced_;
  mode_t firstMode_ = 0;
  std::string temporaryPath_;  ///< Empty while the file has no name, and once it is committed.
  FileDescriptor file_;
  size_t size_ = 0;
};

}  // namespace linnet
