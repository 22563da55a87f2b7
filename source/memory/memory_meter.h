#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace linnet {

/// The bytes that a runtime holds for one purpose.
using MemoryMeter = std::atomic<int64_t>;

/// The same memory, counted on the meter for as long as the result lives.
template <typename T>
std::shared_ptr<T> metered(std::shared_ptr<T> memory, int64_t bytes,
                           std::shared_ptr<MemoryMeter> meter) {
  *meter += bytes;
  T* const data = memory.get();
  return {data,
          [memory = std::move(memory), meter = std::move(meter), bytes](T*) { *meter -= bytes; }};
}

}  // namespace linnet
