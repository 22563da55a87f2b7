#pragma once

#include <cstddef>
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

}  // namespace linnet
