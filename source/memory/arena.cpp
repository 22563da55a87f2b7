#include "memory/arena.h"

#include <algorithm>
#include <utility>

#include "base/aligned_bytes.h"
#include "platform/fork.h"
#include "platform/pages.h"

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
  memory_ = meter_ ? metered(std::move(memory), size, meter_) : std::move(memory);
  bytes_ = size;
  forkCount_ = forkCount();
  return memory_.get();
}

void Buffer::release() {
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

void Arena::release() {
  buffer_.release();
  bytes_.store(0, std::memory_order_relaxed);
}

}  // namespace linnet
