/// A private copy of a file, which nothing that happens to the file can change.
///
/// A mapping would follow the file: a write changes its weights in silence, and a cut kills the
/// process. A whole copy would keep the raw weights resident beside the packed ones. So the image
/// has an address for every byte, but memory only for the chunks that somebody holds. A chunk's
/// digest is taken when it is first read, and one that is needed again must still match it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/blob.h"
#include "base/function_ref.h"
#include "memory/content_hash.h"
#include "system/files.h"
#include "system/fork.h"

namespace linnet {

/// It is thread-safe, and must be owned by a shared_ptr.
class FileImage final : public Pager, public std::enable_shared_from_this<FileImage> {
 public:
  /// Reads nothing yet. Unless it `staysOpen`, the file is opened by its path for each read.
  FileImage(InputFile file, bool staysOpen);

  /// A new blob of the whole file.
  BlobPtr blob();

  Hold hold(std::span<const std::byte> part) override;

  /// Ends the first reading: fails if the chunks so far are not all of one version of the file.
  /// From then on only those can be held.
  void finishLoading();

 private:
  struct Chunk {
    std::optional<Digest> digest;
    int holds = 0;
  };

  struct Holder;

  std::span<std::byte> bytesOf(size_t first, size_t end) const;
  void withFile(FunctionRef<void(const InputFile&)> use) const;
  void readChunks(const InputFile& file, size_t first, size_t end);

  /// Calls `action` on each longest range of chunks that nobody holds.
  void forEachUnheldRange(size_t first, size_t end, FunctionRef<void(size_t, size_t)> action);
  void discardUnheld(size_t first, size_t end);

  std::string path_;
  std::optional<InputFile> file_;
  size_t size_;
  size_t chunkBytes_;
  std::shared_ptr<std::byte> memory_;

  ForkSafeMutex mutex_;
  std::vector<Chunk> chunks_;
  bool loaded_ = false;
};

}  // namespace linnet
