#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>

namespace linnet {

/// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

struct AlignedDelete {
  void operator()(std::byte* bytes) const {
    ::operator delete (bytes, std::align_val_t{kAlignment});
  }
};

using AlignedBytes = std::unique_ptr<std::byte, AlignedDelete>;

/// Uninitialised heap memory.
inline AlignedBytes allocateAligned(size_t size) {
  return AlignedBytes(static_cast<std::byte*>(::operator new (size, std::align_val_t{kAlignment})));
}

/// Fresh pages hold zeros, which hide a read of memory that was never written. So a debug build
/// fills them with bytes that are NaN as floats and huge as counts.
inline void spoilIfDebugging([[maybe_unused]] std::byte* memory, [[maybe_unused]] size_t size) {
#ifndef NDEBUG
  std::memset(memory, 0xFF, size);
#endif
}

}  // namespace linnet
