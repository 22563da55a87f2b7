/// Files of packed weights that outlast the process.
///
/// A file is named by a digest of all that its bytes depend on, and ends with a digest of those
/// bytes and of that name. There is nothing else in it, so nothing to parse. Files appear whole, by
/// a rename, and never change, so any number of processes can share a folder without locks. Only
/// their owner can read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "memory/content_hash.h"
#include "memory/packing.h"
#include "system/files.h"

namespace linnet {

class CacheFile {
 public:
  using Targets = std::span<std::byte* const>;

  /// The file that holds these requests. `offsets` has one for each, and then their end. `build`
  /// stands for the code that packs them. It reads every byte of their sources.
  CacheFile(std::string folder, std::string_view build, PackRequests requests,
            std::span<const int64_t> offsets, Workers& workers);

  /// Fills a target for each request: from the file if that is sound, and otherwise by packing,
  /// after which the file is made anew. Nothing that happens to the file later matters.
  void fill(Targets targets) const;

  /// The same bytes in place, shared with other processes. The file must not change meanwhile.
  std::shared_ptr<const std::byte> map() const;

 private:
  /// Opens the file for `load`, which tells whether it is sound. False after any failure to read.
  bool tryToLoad(FunctionRef<bool(const InputFile&)> load) const;
  void readInParallel(const InputFile& file, Targets targets) const;

  std::string path() const;
  size_t contentBytes() const { return offsets_.back(); }
  Digest checksumOf(Targets packed) const;

  std::string folder_;
  PackRequests requests_;
  std::span<const int64_t> offsets_;
  Workers& workers_;
  Digest key_{};
};

}  // namespace linnet
