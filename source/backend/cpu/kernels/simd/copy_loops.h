/// What the kernels that copy and those that transpose share.
#pragma once

#include "backend/cpu/kernels/copy.h"
#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_BUILD {

void copyStrided(const CopyBlock& block, const std::byte* source, std::byte* target);
void copyTransposed(const CopyBlock& block, const std::byte* source, std::byte* target);

/// Calls `body(source, target)` for each step of an axis. The axis is taken by value, as stores of
/// bytes would otherwise force it to be read again.
template <typename Body>
HWY_INLINE void forEachStep(CopyAxis axis, const std::byte* source, std::byte* target,
                            const Body& body) {
  for (int64_t step = 0; step < axis.count; ++step) {
    body(source + step * axis.sourceStride, target + step * axis.targetStride);
  }
}

/// Covers `count` positions, at least kWidth, with calls of `body(first)` that take kWidth each.
/// The last overlaps the one before it, which is harmless in a copy and spares it a remainder loop.
template <int64_t kWidth, typename Body>
HWY_INLINE void coverWith(int64_t count, const Body& body) {
  const int64_t last = count - kWidth;
  for (int64_t first = 0;; first += kWidth) {
    body(first < last ? first : last);
    if (first >= last) {
      return;
    }
  }
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> loadBytes(Tag tag, const std::byte* source) {
  return hn::LoadU(tag, reinterpret_cast<const hn::TFromD<Tag>*>(source));
}

template <typename Tag>
HWY_INLINE void storeBytes(hn::Vec<Tag> value, Tag tag, std::byte* target) {
  hn::StoreU(value, tag, reinterpret_cast<hn::TFromD<Tag>*>(target));
}

#if HWY_TARGET != HWY_SCALAR

/// Shuffles are cheap within each 16 bytes of a vector, and dear across them.
inline constexpr int64_t kSegmentBytes = 16;

/// A vector whose segments lie `stride` bytes apart.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> loadSegments(Tag tag, const std::byte* source, int64_t stride) {
  constexpr int64_t kSegments = sizeof(hn::Vec<Tag>) / kSegmentBytes;
  if constexpr (kSegments == 1) {
    return loadBytes(tag, source);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, loadSegments(half, source + kSegments / 2 * stride, stride),
                       loadSegments(half, source, stride));
  }
}

/// Interleaving the first half of the vectors with the second, log2(kSide) times over, transposes
/// the square in each segment.
template <int kRemaining, typename Tag, int kSide>
HWY_INLINE void transposeSegments(Tag tag, hn::Vec<Tag> (&vectors)[kSide]) {
  if constexpr (kRemaining > 1) {
    hn::Vec<Tag> mixed[kSide];
    unroll<kSide / 2>([&](auto pair) {
      mixed[2 * pair] = hn::InterleaveLower(tag, vectors[pair], vectors[pair + kSide / 2]);
      mixed[2 * pair + 1] = hn::InterleaveUpper(tag, vectors[pair], vectors[pair + kSide / 2]);
    });
    unroll<kSide>([&](auto index) { vectors[index] = mixed[index]; });
    transposeSegments<kRemaining / 2>(tag, vectors);
  }
}

#endif

}  // namespace linnet::kernels::LINNET_BUILD
