#include "memory/static_allocator.h"

#include <algorithm>
#include <iterator>
#include <mutex>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"
#include "platform/pages.h"

namespace linnet {

std::shared_ptr<std::byte> StaticAllocator::allocate(int64_t bytes, int64_t upcoming) {
  return {take(chunkBytes(bytes), upcoming),
          [self = shared_from_this()](std::byte* start) { self->giveBack(start); }};
}

int64_t StaticAllocator::chunkBytes(int64_t bytes) {
  return checkedMultiply(ceilDivide(std::max<int64_t>(bytes, 1), kAlignment), kAlignment);
}

int64_t StaticAllocator::usedBytes() const {
  const std::lock_guard lock(mutex_);
  return usedBytes_;
}

int64_t StaticAllocator::reclaimableBytes() const {
  const std::lock_guard lock(mutex_);
  int64_t bytes = 0;
  for (const auto& chunk : chunks_) {
    bytes += std::ssize(freePagesOf(chunk));
  }
  return bytes;
}

void StaticAllocator::releaseUnused() {
  const std::lock_guard lock(mutex_);
  for (auto chunk = chunks_.begin(); chunk != chunks_.end();) {
    const std::span<std::byte> pages = freePagesOf(*chunk);
    if (pages.empty()) {
      ++chunk;
      continue;
    }
    // The ends that share a page with a chunk in use stay on the list.
    std::byte* const pagesEnd = pages.data() + pages.size();
    if (const int64_t tail = chunk->first + chunk->second.bytes - pagesEnd; tail > 0) {
      chunks_.emplace(pagesEnd, Chunk{tail});
    }
    chunk->second.bytes = pages.data() - chunk->first;
    chunk = chunk->second.bytes == 0 ? chunks_.erase(chunk) : std::next(chunk);
    unmapPages(pages);
  }
}

std::byte* StaticAllocator::take(int64_t bytes, int64_t upcoming) {
  const std::lock_guard lock(mutex_);
  auto best = chunks_.end();
  for (auto chunk = chunks_.begin(); chunk != chunks_.end(); ++chunk) {
    if (chunk->second.free && chunk->second.bytes >= bytes &&
        (best == chunks_.end() || chunk->second.bytes < best->second.bytes)) {
      best = chunk;
    }
  }
  if (best == chunks_.end()) {
    const std::span<std::byte> pages = mapPages(checkedAdd(bytes, upcoming));
    best = mergeWithNeighbours(chunks_.emplace(pages.data(), Chunk{std::ssize(pages)}).first);
  }
  if (best->second.bytes > bytes) {
    chunks_.emplace(best->first + bytes, Chunk{best->second.bytes - bytes});
  }
  best->second = {.bytes = bytes, .free = false};
  usedBytes_ += bytes;
  return best->first;
}

void StaticAllocator::giveBack(std::byte* start) {
  const std::lock_guard lock(mutex_);
  const auto chunk = chunks_.find(start);
  chunk->second.free = true;
  usedBytes_ -= chunk->second.bytes;
  mergeWithNeighbours(chunk);
}

StaticAllocator::Chunks::iterator StaticAllocator::mergeWithNeighbours(Chunks::iterator chunk) {
  const auto absorbNext = [this](Chunks::iterator first) {
    const auto next = std::next(first);
    if (next == chunks_.end() || !first->second.free || !next->second.free ||
        first->first + first->second.bytes != next->first) {
      return false;
    }
    first->second.bytes += next->second.bytes;
    chunks_.erase(next);
    return true;
  };
  absorbNext(chunk);
  if (chunk == chunks_.begin()) {
    return chunk;
  }
  const auto previous = std::prev(chunk);
  return absorbNext(previous) ? previous : chunk;
}

std::span<std::byte> StaticAllocator::freePagesOf(const Chunks::value_type& chunk) {
  const auto lead = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(chunk.first) % pageBytes());
  const int64_t pages = (chunk.second.bytes - lead) / pageBytes();
  if (!chunk.second.free || pages <= 0) {
    return {};
  }
  return {chunk.first + lead, static_cast<size_t>(pages * pageBytes())};
}

}  // namespace linnet
