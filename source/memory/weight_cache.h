/// Files of packed weights that outlast the process.
///
/// A file is named by a digest of all that its bytes depend on, and ends with a digest of those
/// bytes and of that name. There is nothing else in it, so nothing to parse. Files appear whole, by
/// a rename, and never change, so any number of processes can share a folder without locks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "memory/content_hash.h"
#include "memory/packing.h"

namespace linnet {

class CacheFile {
 public:
  /// The file that holds these requests in `bytes` bytes. `build` stands for the code that packs
  /// them. It reads every byte of their sources.
  CacheFile(std::string folder, std::string_view build, PackRequests requests, int64_t bytes,
            Workers& workers);

  /// Null if the file is missing, or is not what was written.
  std::shared_ptr<const std::byte> load() const;

  /// Makes the file anew, with the bytes that `fill` writes over its zeros.
  std::shared_ptr<const std::byte> write(FunctionRef<void(std::byte*)> fill) const;

 private:
  std::string path() const;
  Digest sealOf(const std::byte* contents) const;

  std::string folder_;
  size_t bytes_;
  Workers& workers_;
  Digest key_{};
};

}  // namespace linnet
