#include "memory/arena.h"

#include <algorithm>
#include <utility>

#include "base/aligned_bytes.h"
#include "system/files.h"
#include "system/fork.h"
#include "system/pages.h"

namespace linnet {
namespace {

/// Smaller buffers come from the heap, which is quicker and wastes no part of a page.
constexpr int64_t kLeastMappedBufferBytes = int64_t{128} << 10;

std::shared_ptr<std::byte> allocateBuffer(int64_t bytes, const std::string& folder) {
  if (!folder.empty()) {
    return mapTemporaryFile(folder, bytes);
  }
  if (bytes < kLeastMappedBufferBytes) {
    return allocateAligned(bytes);
  }
  return ownPages(mapPages(bytes));
}

}  // namespace

Buffer::Buffer(std::shared_ptr<MemoryMeter> meter, std::string folder)
    : meter_(std::move(meter)), folder_(std::move(folder)) {}

std::byte* Buffer::reserve(int64_t bytes) {
  if (memory_ && bytes <= bytes_ && (folder_.empty() || forkCount_ == forkCount())) {
    return memory_.get();
  }
  const int64_t size = std::max(bytes, this->bytes());
  release();  // First, so that the old and the new are never held together.
  std::shared_ptr<std::byte> memory = allocateBuffer(std::max<int64_t>(size, kAlignment), folder_);
  spoilIfDebugging(memory.get(), size);
  metered_ = meter_ ? metered(memory, size, meter_) : nullptr;
  memory_ = std::move(memory);
  bytes_ = size;
  isMapped_ = !folder_.empty() || size >= kLeastMappedBufferBytes;
  forkCount_ = forkCount();
  return memory_.get();
}

std::byte* Buffer::extend(int64_t bytes) {
  if (!memory_ || bytes > bytes_) {
    Buffer larger(meter_, folder_);
    std::byte* const target = larger.reserve(bytes);
    // A stretch at a time, so that the old and the new are never both resident.
    constexpr int64_t kStretchBytes = int64_t{2} << 20;
    for (int64_t start = 0; start < this->bytes(); start += kStretchBytes) {
      const std::span stretch(data() + start, std::min(kStretchBytes, bytes_ - start));
      std::ranges::copy(stretch, target + start);
      if (isMapped_ && folder_.empty()) {
        discardPages(stretch);
      }
    }
    *this = std::move(larger);
  }
  return memory_.get();
}

void Buffer::trim(int64_t bytes) {
  if (const int64_t spare = spareBytes(bytes); spare > 0) {
    metered_ = meter_ ? metered(memory_, bytes, meter_) : nullptr;
    bytes_ = bytes;
    discardPages({data() + bytes, static_cast<size_t>(spare)});
  }
}

void Buffer::release() {
  metered_.reset();
  memory_.reset();
}

std::byte* Arena::reserve(int64_t bytes) {
  if (bytes > buffer_.bytes()) {
    release();  // So that the size stays true if growing fails.
  }
  std::byte* const data = buffer_.reserve(bytes);
  bytes_.store(buffer_.bytes(), std::memory_order_relaxed);
  return data;
}

void Arena::trim(int64_t bytes) {
  buffer_.trim(bytes);
  bytes_.store(buffer_.bytes(), std::memory_order_relaxed);
}

void Arena::release() {
  buffer_.release();
  bytes_.store(0, std::memory_order_relaxed);
}

}  // namespace linnet
