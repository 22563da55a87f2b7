#include "base/blob.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace linnet {
namespace {

bool covers(const Pager::Hold& hold, std::span<const std::byte> part) {
  return hold && hold->data() <= part.data() &&
         part.data() + part.size() <= hold->data() + hold->size();
}

}  // namespace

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
  if (!pager_ || part.empty()) {
    return std::make_shared<Blob>(part, owner_, pager_ ? Backing::kMemory : backing_, dropper_);
  }
  if (part.size() < kLeastWeightBytes) {
    return std::make_shared<Blob>(part, pager_->hold(part), Backing::kMemory);
  }
  const auto weights = std::make_shared<Blob>(part, pager_);
  weights->untilDropped_ = weights->holdAll();
  return weights;
}

BlobPtr Blob::lease() const {
  return pager_ ? std::make_shared<Blob>(bytes_, holdAll(), Backing::kMemory) : slice(bytes_);
}

Pager::Hold Blob::hold(size_t offset, size_t size) const {
  if (!pager_) {
    return nullptr;
  }
  const std::span<const std::byte> part = bytes_.subspan(offset, size);
  std::unique_lock lock(mutex_);
  if (Pager::Hold whole = whole_.lock()) {
    return whole;
  }
  if (!covers(lastPart_, part)) {
    lock.unlock();
    Pager::Hold next = pager_->hold(part);
    lock.lock();
    lastPart_ = std::move(next);
  }
  return lastPart_;
}

std::span<const std::byte> Blob::bytes() const {
  if (pager_) {
    Pager::Hold whole = holdAll();
    const std::lock_guard lock(mutex_);
    forLife_.swap(whole);
  }
  return bytes_;
}

const std::byte* Blob::aligned(size_t elementSize) const {
  if (elementSize <= 1 || reinterpret_cast<uintptr_t>(address()) % elementSize == 0) {
    return bytes().data();
  }
  return alignedCopy();
}

const std::byte* Blob::alignedForRuns(size_t elementSize) const {
  // A bias read in place can keep 2 MB of the file resident, though the weights there are packed.
  return backing_ == Backing::kMappedFile && !bytes_.empty() && size() < kLeastWeightBytes
             ? alignedCopy()
             : aligned(elementSize);
}

void Blob::dropPages() const {
  if (pager_) {
    Pager::Hold dropped;
    const std::lock_guard lock(mutex_);
    dropped.swap(untilDropped_);
  } else if (dropper_ != nullptr && !bytes_.empty()) {
    dropper_(bytes_);
  }
}

Pager::Hold Blob::holdAll() const {
  std::unique_lock lock(mutex_);
  Pager::Hold whole = whole_.lock();
  if (!whole) {
    // Not locked while the file is read, as a fork in that time would leave the child stuck.
    lock.unlock();
    whole = pager_->hold(bytes_);
    lock.lock();
    whole_ = whole;
  }
  return whole;
}

const std::byte* Blob::alignedCopy() const {
  if (const std::lock_guard lock(mutex_); alignedCopy_) {
    return alignedCopy_.get();
  }
  AlignedBytes copy = allocateAligned(size());
  std::ranges::copy(lease()->bytes(), copy.get());
  dropPages();
  const std::lock_guard lock(mutex_);
  if (!alignedCopy_) {
    alignedCopy_ = std::move(copy);
  }
  return alignedCopy_.get();
}

}  // namespace linnet
