/// Reads, maps and writes files. Failures are ErrorCode::kIo, with the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/blob.h"

namespace linnet {

/// Who, beside this user, may read some contents. By default that is everyone. It is carried from
/// a model's files to those written from them, so that saving never publishes private weights.
struct ReadAccess {
  bool everyone = true;
  std::optional<uint32_t> group{};  ///< If not everyone, the members of this group.

  static ReadAccess ownerOnly() { return {.everyone = false}; }

  /// Leaves only those who are in both.
  void narrowTo(const ReadAccess& other) {
    if (everyone) {
      *this = other;
    } else if (!other.everyone && other.group != group) {
      group.reset();
    }
  }
};

/// A regular file, open for reading.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(InputFile&& other) noexcept;
  InputFile& operator=(InputFile&& other) noexcept;
  ~InputFile();

  const std::string& path() const { return path_; }

  /// These two are as they were when it was opened.
  size_t size() const;
  ReadAccess readAccess() const;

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
  struct State;

  [[noreturn]] void failToRead(const std::string& cause) const;

  std::string path_;
  std::unique_ptr<State> state_;
};

/// Writes a file that appears whole or not at all. Until `commit`, whatever is at the path stays
/// as it was, and mappings of it stay valid afterwards too. Where the file system has unnamed
/// files, even a killed writer leaves nothing behind.
class AtomicFile {
 public:
  /// The folder must exist. A symbolic link is followed; a folder or a device is refused. The file
  /// gets the permissions of the one that it replaces, or else those of any new file, but is at no
  /// time open to anyone outside `access`.
  AtomicFile(std::string path, const ReadAccess& access);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }

  /// Appends zeros until the size is a multiple of `alignment`.
  void padTo(size_t alignment);

  /// The bytes appended so far.
  size_t size() const { return size_; }

  /// Instead of appending: sizes the empty file and maps it for writing. The disk space is taken at
  /// once, so that a full disk is a failure here and not a signal at some later write.
  std::shared_ptr<std::byte> map(int64_t bytes);

  /// Ends the writing, and keeps the file under a hidden name until `commit`. It is for a caller
  /// that writes more files before it commits any than a process may have open.
  void close();

  /// Whether `commit` waits for the disk, so that the file is whole even after a power cut. A file
  /// that checks its own bytes need not, and one that has been closed cannot.
  enum class Flush { kToDisk, kNo };

  /// Puts the file at its path. Of several writers, the last to commit wins.
  void commit(Flush flush = Flush::kToDisk);

 private:
  struct State;

  std::unique_ptr<State> state_;
  size_t size_ = 0;
};

/// As AtomicFile::map, for a file with no name, which vanishes even if the process is killed.
std::shared_ptr<std::byte> mapTemporaryFile(const std::string& folder, int64_t bytes);

/// Makes the folder and those above it that are missing, for this user alone. Returns its absolute
/// path, which stays right if the host changes its directory.
std::string makePrivateFolder(const std::string& folder);

}  // namespace linnet
