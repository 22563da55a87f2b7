#include "heap_meter.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> liveBytes = 0;
std::atomic<int64_t> successesLeft = INT64_MAX;
std::atomic<bool> faultLasts = false;

void* tryAllocate(size_t size, std::align_val_t alignment = {}) {
  if (const int64_t left = successesLeft--; left == 0 || (left < 0 && faultLasts)) {
    return nullptr;
  }
  void* memory = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  if (posix_memalign(&memory, boundary, std::max<size_t>(size, 1)) != 0) {
    return nullptr;
  }
  ++allocations;
  liveBytes += static_cast<int64_t>(malloc_usable_size(memory));
  return memory;
}

void release(void* memory) {
  liveBytes -= static_cast<int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

}  // namespace

void* operator new(size_t size, std::align_val_t alignment) {
  void* memory = tryAllocate(size, alignment);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void* operator new(size_t size) {
  void* memory = tryAllocate(size);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return tryAllocate(size);
}

void operator delete(void* memory) noexcept {
  release(memory);
}

void operator delete(void* memory, size_t /*size*/) noexcept {
  release(memory);
}

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  release(memory);
}

void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  release(memory);
}

namespace linnet::test {

int64_t allocationCount() {
  return allocations;
}

int64_t liveHeapBytes() {
  return liveBytes;
}

HeapFault::HeapFault(int64_t successes, bool lasting) {
  faultLasts = lasting;
  successesLeft = successes;
}

HeapFault::~HeapFault() {
  successesLeft = INT64_MAX;
}

bool HeapFault::happened() const {
  return successesLeft < 0;
}

}  // namespace linnet::test
