/// Whole files in and out. Failures are ErrorCode::kIo, with the path and the cause.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace linnet::command {

using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

std::string readFile(const std::string& path);

/// A file that is written under a hidden name, and takes its own only when it is committed.
/// Until then it is private. It gets the permissions of a file that it replaces.
class PendingFile {
 public:
  explicit PendingFile(const std::filesystem::path& path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void append(std::string_view bytes);

  /// Ends the writing, which may be when a full disk shows.
  void close();

  /// Requires that the file is closed.
  void commit();

 private:
  void setPermissions() const;
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path hiddenPath_;
  FileHandle file_;
};

}  // namespace linnet::command
