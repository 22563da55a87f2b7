/// Transposes blocks in registers.
#include "backend/cpu/kernels/simd/copy_loops.h"

namespace linnet::kernels::LINNET_BUILD {

#if HWY_TARGET == HWY_SCALAR

void copyTransposed(const CopyBlock& block, const std::byte* source, std::byte* target) {
  copyStrided(block, source, target);
}

#else

namespace {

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
  // Columns that lie a large power of two apart share a few sets of the cache. They are taken a
  // few at a time, as their lines would otherwise be evicted and read again for each row of tiles.
  constexpr int64_t kCrowdedStride = 512;
  constexpr int64_t kLineElements = 64 / kSize;
  const bool isCrowded =
      sourceStride % kCrowdedStride == 0 && block.columns.count >= 2 * kLineElements;
  const int64_t rows = isCrowded ? HWY_MIN(kLineElements, block.rows.count) : block.rows.count;
  const int64_t columns = isCrowded ? kLineElements : block.columns.count;
  const auto transposePart = [&](const std::byte* from, std::byte* to) {
    coverWith<kSide>(rows, [&](int64_t row) {
      coverWith<kWidth>(columns, [&](int64_t column) {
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
  };
  forEachStep(block.planes, source, target, [&](const std::byte* from, std::byte* to) {
    for (int64_t y = 0; y < block.rows.count; y += rows) {
      for (int64_t x = 0; x < block.columns.count; x += columns) {
        const int64_t top = HWY_MIN(y, block.rows.count - rows);
        const int64_t left = HWY_MIN(x, block.columns.count - columns);
        transposePart(from + left * sourceStride + top * kSize,
                      to + top * targetStride + left * kSize);
      }
    }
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

/// Images have no 8-byte elements, so those do without the paths for few channels.
template <typename T>
bool transposeInRegisters(const CopyBlock& block, const std::byte* source, std::byte* target) {
  const hn::Full128<T> segment;
  // Wider vectors would fit fewer of the blocks that models have, and memory is the limit.
  const hn::CappedTag<T, 32 / sizeof(T)> wide;
  if constexpr (sizeof(T) == 4) {
    if (transposeNarrow(wide, block, source, target)) {
      return true;
    }
  } else if constexpr (sizeof(T) < 4) {
    if (transposeNarrow(segment, block, source, target)) {
      return true;
    }
  }
  return transposeTiles(wide, block, source, target) ||
         transposeTiles(segment, block, source, target);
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

}  // namespace linnet::kernels::LINNET_BUILD
