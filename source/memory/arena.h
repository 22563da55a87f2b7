/// Memory for activations.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "memory/memory_meter.h"

namespace linnet {

/// Memory that grows on demand. On its own it is separate storage: an input or an output.
class Buffer {
 public:
  /// With a folder, the memory is a temporary file there.
  explicit Buffer(std::shared_ptr<MemoryMeter> meter = nullptr, std::string folder = {});

  /// At least `bytes` bytes, 64-byte aligned and never null. If there are that many already it
  /// costs a comparison; otherwise the contents are lost. A file is not shared with a forked child,
  /// which gets a new one here, so call this before each run and expect the address to change.
  std::byte* reserve(int64_t bytes);

  /// As `reserve`, but the contents are kept.
  std::byte* extend(int64_t bytes);

  /// Gives back what lies beyond the first `bytes`, which stay where they are. A small buffer is
  /// left as it is.
  void trim(int64_t bytes);

  /// How much that would give back.
  int64_t spareBytes(int64_t bytes) const {
    return isMapped_ ? std::max<int64_t>(this->bytes() - bytes, 0) : 0;
  }

  /// Gives the memory back to the system.
  void release();

  /// Null until `reserve`, and after `release`.
  std::byte* data() const { return memory_.get(); }
  int64_t bytes() const { return memory_ ? bytes_ : 0; }

 private:
  std::shared_ptr<MemoryMeter> meter_;
  std::string folder_;
  std::shared_ptr<std::byte> memory_;
  std::shared_ptr<std::byte> metered_;  ///< The same, while it counts on the meter.
  int64_t bytes_ = 0;
  bool isMapped_ = false;
  int forkCount_ = 0;
};

/// The buffer that a plan's offsets point into. Sessions that share one hold its lock around
/// `reserve`, the run that follows, and `release`.
class Arena {
 public:
  explicit Arena(Buffer buffer = Buffer()) : buffer_(std::move(buffer)) {}

  void lock() { mutex_.lock(); }
  bool try_lock() { return mutex_.try_lock(); }  // NOLINT(readability-identifier-naming)
  void unlock() { mutex_.unlock(); }

  /// As in Buffer.
  std::byte* reserve(int64_t bytes);
  void trim(int64_t bytes);
  int64_t spareBytes(int64_t bytes) const { return buffer_.spareBytes(bytes); }
  void release();
  std::byte* data() const { return buffer_.data(); }

  /// Needs no lock.
  int64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  std::mutex mutex_;
  Buffer buffer_;
  std::atomic<int64_t> bytes_ = 0;
};

}  // namespace linnet
