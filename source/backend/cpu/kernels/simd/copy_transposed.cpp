#include "backend/cpu/kernels/simd/copy_loops.h"

namespace linnet::kernels::LINNET_TIER {

#if HWY_TARGET == HWY_SCALAR

void copyTransposed(const CopyBlock& block, const std::byte* source, std::byte* target) {
  copyStrided(block, source, target);
}

#else

namespace {

/// Shuffles are cheap within each 16 bytes of a vector, and dear across them.
constexpr int64_t kSegmentBytes = 16;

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

/// Works in tiles of a segment's rows by a vector's columns. Returns false if none fits.
template <typename Tag>
HWY_FLATTEN bool transposeTiles(Tag tag, CopyBlock block, const std::byte* source,
                                std::byte* target) {
  constexpr int64_t kSize = sizeof(hn::TFromD<Tag>);
  constexpr int kSide = kSegmentBytes / kSize;
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  if (block.rows.count < kSide || block.columns.count < kWidth) {
    return false;
  }
  const int64_t sourceStride = block.columns.sourceStride;
  const int64_t targetStride = block.rows.targetStride;
  forEachStep(block.planes, source, target, [&](const std::byte* from, std::byte* to) {
    coverWith<kSide>(block.rows.count, [&](int64_t row) {
      coverWith<kWidth>(block.columns.count, [&](int64_t column) {
        const std::byte* tile = from + column * sourceStride + row * kSize;
        hn::Vec<Tag> vectors[kSide];
        unroll<kSide>([&](auto index) {
          vectors[index] = loadSegments(tag, tile + index * sourceStride, kSide * sourceStride);
        });
        transposeSegments<kSide>(tag, vectors);
        unroll<kSide>([&](auto index) {
          storeBytes(vectors[index], tag, to + (row + index) * targetStride + column * kSize);
        });
      });
    });
  });
  return true;
}

/// For kWays columns that fill the target's rows: planar to packed pixels, or a channel shuffle.
template <int kWays, typename Tag>
HWY_FLATTEN bool interleave(Tag tag, CopyBlock block, const std::byte* source, std::byte* target) {
  using T = hn::TFromD<Tag>;
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  if (block.columns.count != kWays || block.rows.count < kWidth ||
      block.rows.targetStride != kWays * sizeof(T)) {
    return false;
  }
  forEachStep(block.planes, source, target, [&](const std::byte* from, std::byte* to) {
    coverWith<kWidth>(block.rows.count, [&](int64_t row) {
      const auto way = [&](int column) {
        return loadBytes(tag, from + column * block.columns.sourceStride + row * sizeof(T));
      };
      T* packed = reinterpret_cast<T*>(to) + row * kWays;
      if constexpr (kWays == 2) {
        hn::StoreInterleaved2(way(0), way(1), tag, packed);
      } else if constexpr (kWays == 3) {
        hn::StoreInterleaved3(way(0), way(1), way(2), tag, packed);
      } else {
        hn::StoreInterleaved4(way(0), way(1), way(2), way(3), tag, packed);
      }
    });
  });
  return true;
}

/// The reverse: for kWays rows that fill the source's columns.
template <int kWays, typename Tag>
HWY_FLATTEN bool deinterleave(Tag tag, CopyBlock block, const std::byte* source,
                              std::byte* target) {
  using T = hn::TFromD<Tag>;
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  if (block.rows.count != kWays || block.columns.count < kWidth ||
      block.columns.sourceStride != kWays * sizeof(T)) {
    return false;
  }
  forEachStep(block.planes, source, target, [&](const std::byte* from, std::byte* to) {
    coverWith<kWidth>(block.columns.count, [&](int64_t column) {
      const T* packed = reinterpret_cast<const T*>(from) + column * kWays;
      hn::Vec<Tag> ways[kWays];
      if constexpr (kWays == 2) {
        hn::LoadInterleaved2(tag, packed, ways[0], ways[1]);
      } else if constexpr (kWays == 3) {
        hn::LoadInterleaved3(tag, packed, ways[0], ways[1], ways[2]);
      } else {
        hn::LoadInterleaved4(tag, packed, ways[0], ways[1], ways[2], ways[3]);
      }
      unroll<kWays>([&](auto row) {
        storeBytes(ways[row], tag, to + row * block.rows.targetStride + column * sizeof(T));
      });
    });
  });
  return true;
}

template <typename Tag>
bool transposeNarrow(Tag tag, const CopyBlock& block, const std::byte* source, std::byte* target) {
  return interleave<2>(tag, block, source, target) || interleave<3>(tag, block, source, target) ||
         interleave<4>(tag, block, source, target) || deinterleave<2>(tag, block, source, target) ||
         deinterleave<3>(tag, block, source, target) || deinterleave<4>(tag, block, source, target);
}

/// Floats and bytes are what models transpose, so only they get the paths for few channels.
template <typename T>
bool transposeInRegisters(const CopyBlock& block, const std::byte* source, std::byte* target) {
  const hn::Full128<T> segment;
  if constexpr (sizeof(T) == 4) {
    // Wider vectors would fit fewer of the blocks that models have, and memory is the limit.
    const hn::CappedTag<T, 8> wide;
    if (transposeNarrow(wide, block, source, target) ||
        transposeTiles(wide, block, source, target)) {
      return true;
    }
  } else if constexpr (sizeof(T) == 1) {
    if (transposeNarrow(segment, block, source, target)) {
      return true;
    }
  }
  return transposeTiles(segment, block, source, target);
}

}  // namespace

void copyTransposed(const CopyBlock& block, const std::byte* source, std::byte* target) {
  withElementType(block.elementBytes, [&]<typename T>(T) {
    if (!transposeInRegisters<T>(block, source, target)) {
      copyStrided(block, source, target);
    }
  });
}

#endif

}  // namespace linnet::kernels::LINNET_TIER
