#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace linnet::test {

/// A new, empty folder, removed with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

  /// Writes a file at a relative path, making the folders on the way. Returns its full path.
  std::string write(const std::string& name, std::string_view contents) const;

  /// The full paths of its entries, sorted.
  std::vector<std::string> entries() const;

 private:
  std::string path_;
};

}  // namespace linnet::test
