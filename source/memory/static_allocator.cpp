#include "memory/static_allocator.h"

#include <algorithm>
#include <iterator>
#include <mutex>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"
#include "system/pages.h"

namespace linnet {

std::shared_ptr<std::byte> StaticAllocator::allocate(int64_t bytes, int64_t upcoming) {
  std::byte* const chunk = take(chunkBytes(bytes), upcoming);
  spoilIfDebugging(chunk, bytes);
  return {chunk, [self = shared_from_this()](std::byte* start) { self->giveBack(start); }};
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
  for (const auto& chunk : free_) {
    bytes += std::ssize(wholePagesOf(chunk));
  }
  return bytes;
}

void StaticAllocator::releaseUnused() {
  const std::lock_guard lock(mutex_);
  for (auto chunk = free_.begin(); chunk != free_.end();) {
    const std::span<std::byte> pages = wholePagesOf(*chunk);
    if (pages.empty()) {
      ++chunk;
      continue;
    }
    // The ends that share a page with a chunk in use stay on the list.
    auto& [start, bytes] = *chunk;
    std::byte* const pagesEnd = pages.data() + pages.size();
    if (const int64_t tail = start + bytes - pagesEnd; tail > 0) {
      free_.emplace(pagesEnd, tail);
    }
    bytes = pages.data() - start;
    chunk = bytes == 0 ? free_.erase(chunk) : std::next(chunk);
    unmapPages(pages);
  }
}

std::byte* StaticAllocator::take(int64_t bytes, int64_t upcoming) {
  const std::lock_guard lock(mutex_);
  auto best = free_.end();
  for (auto chunk = free_.begin(); chunk != free_.end(); ++chunk) {
    if (chunk->second >= bytes && (best == free_.end() || chunk->second < best->second)) {
      best = chunk;
    }
  }
  if (best == free_.end()) {
    // The node comes first, as pages that could not be listed would be lost.
    Chunks::node_type node = Chunks{{nullptr, 0}}.extract(nullptr);
    const std::span<std::byte> pages = mapPages(checkedAdd(bytes, upcoming));
    node.key() = pages.data();
    node.mapped() = std::ssize(pages);
    best = mergeWithNeighbours(free_.insert(std::move(node)).position);
  }
  if (best->second > bytes) {
    free_.emplace(best->first + bytes, best->second - bytes);
  }
  best->second = bytes;
  usedBytes_ += bytes;
  return used_.insert(free_.extract(best)).position->first;
}

void StaticAllocator::giveBack(std::byte* start) {
  const std::lock_guard lock(mutex_);
  const auto chunk = free_.insert(used_.extract(start)).position;
  usedBytes_ -= chunk->second;
  mergeWithNeighbours(chunk);
}

StaticAllocator::Chunks::iterator StaticAllocator::mergeWithNeighbours(Chunks::iterator chunk) {
  const auto absorbNext = [this](Chunks::iterator first) {
    const auto next = std::next(first);
    if (next == free_.end() || first->first + first->second != next->first) {
      return false;
    }
    first->second += next->second;
    free_.erase(next);
    return true;
  };
  absorbNext(chunk);
  if (chunk == free_.begin()) {
    return chunk;
  }
  const auto previous = std::prev(chunk);
  return absorbNext(previous) ? previous : chunk;
}

std::span<std::byte> StaticAllocator::wholePagesOf(const Chunks::value_type& chunk) {
  const auto lead = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(chunk.first) % pageBytes());
  const int64_t pages = (chunk.second - lead) / pageBytes();
  if (pages <= 0) {
    return {};
  }
  return {chunk.first + lead, static_cast<size_t>(pages * pageBytes())};
}

}  // namespace linnet
