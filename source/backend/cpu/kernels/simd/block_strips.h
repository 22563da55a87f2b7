/// Reads the blocks of a BlockStrip.
#pragma once

#include "backend/cpu/kernels/block_gemm.h"
#include "backend/cpu/kernels/simd/bytes.h"

namespace linnet::kernels::LINNET_TIER {

class StripReader {
 public:
  HWY_INLINE explicit StripReader(const BlockStrip& strip) : next_(strip.data) {}

  // For each block, call these two once and then `words` until its weights are used up.

  HWY_INLINE Vector scales() { return loadAs<Vector>(take(kByteLanes)); }
  HWY_INLINE Ints zeroPoints() {
    return widenBytes(reinterpret_cast<const uint8_t*>(take(kLanes)));
  }

  HWY_INLINE Ints words() { return loadAs<Ints>(take(kByteLanes)); }

 private:
  HWY_INLINE const std::byte* take(int64_t bytes) {
    // Far enough ahead to cover the latency of memory. Headers fill cache lines of their own too.
    constexpr int64_t kPrefetchBytes = 4096;
    prefetchToLevel2(reinterpret_cast<uintptr_t>(next_) + kPrefetchBytes);
    next_ += bytes;
    return next_ - bytes;
  }

  const std::byte* next_;
};

}  // namespace linnet::kernels::LINNET_TIER
