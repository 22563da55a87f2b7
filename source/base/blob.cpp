#include "base/blob.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace linnet {

BlobPtr Blob::adopt(AlignedBytes bytes, size_t size, Backing backing) {
  const std::span<const std::byte> view(bytes.get(), size);
  return std::make_shared<Blob>(view, std::shared_ptr<const void>(std::move(bytes)), backing);
}

BlobPtr Blob::copyOf(std::span<const std::byte> bytes) {
  AlignedBytes copy = allocateAligned(bytes.size());
  std::copy(bytes.begin(), bytes.end(), copy.get());
  return adopt(std::move(copy), bytes.size());
}

BlobPtr Blob::slice(std::span<const std::byte> part) const {
  return std::make_shared<Blob>(part, owner_, backing_);
}

const std::byte* Blob::aligned(size_t elementSize) const {
  if (elementSize <= 1 || reinterpret_cast<uintptr_t>(bytes_.data()) % elementSize == 0) {
    return bytes_.data();
  }
  return alignedCopy();
}

const std::byte* Blob::alignedForRuns(size_t elementSize) const {
  // A bias read in place can keep 2 MB of the file resident, though the weights there are packed.
  constexpr size_t kLeastBytesInPlace = size_t{32} << 10;
  return backing_ == Backing::kMappedFile && !bytes_.empty() && bytes_.size() < kLeastBytesInPlace
             ? alignedCopy()
             : aligned(elementSize);
}

const std::byte* Blob::alignedCopy() const {
  const std::lock_guard lock(copyMutex_);
  if (!alignedCopy_) {
    alignedCopy_ = allocateAligned(bytes_.size());
    std::copy(bytes_.begin(), bytes_.end(), alignedCopy_.get());
    dropPages();
  }
  return alignedCopy_.get();
}

void Blob::dropPages(std::span<const std::byte> part) const {
  if (backing_ != Backing::kMappedFile || part.empty()) {
    return;
  }
  // A neighbour that shares the first or last page only has to fault it in again.
  static const auto pageSize = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t lead = reinterpret_cast<uintptr_t>(part.data()) % pageSize;
  madvise(const_cast<std::byte*>(part.data() - lead), part.size() + lead, MADV_DONTNEED);
}

}  // namespace linnet
