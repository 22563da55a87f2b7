/// Transposes blocks in registers.
#include "backend/cpu/kernels/simd/copy_loops.h"

namespace linnet::kernels::LINNET_BUILD {

#if HWY_TARGET == HWY_SCALAR

void copyTransposed(const CopyBlock& block, const std::byte* source, std::byte* target) {
  copyStrided(block, source, target);
}

#else

namespace {

/// An axis of a block, and how many of its positions a tile takes.
struct TiledAxis {
  CopyAxis axis;
  int64_t side;
};

/// As coverWith, but it moves pointers.
template <typename Body>
HWY_INLINE void forEachTile(TiledAxis tiled, const std::byte* source, std::byte* target,
                            const Body& body) {
  const auto [count, sourceStride, targetStride] = tiled.axis;
  for (int64_t left = count - tiled.side;; left -= tiled.side) {
    if (HWY_UNLIKELY(left < 0)) {
      source += left * sourceStride;
      target += left * targetStride;
    }
    body(source, target);
    if (left <= 0) {
      return;
    }
    source += tiled.side * sourceStride;
    target += tiled.side * targetStride;
  }
}

/// Transposes the tiles along one axis, each a segment's rows by a vector's columns. This stands
/// alone so that its addresses stay in registers.
template <typename Tag>
HWY_NOINLINE HWY_FLATTEN void transposeAlong(const TiledAxis& along, int64_t sourceStride,
                                             int64_t targetStride, const std::byte* source,
                                             std::byte* target) {
  const Tag tag;
  constexpr int kSide = kSegmentBytes / sizeof(hn::TFromD<Tag>);
  forEachTile(along, source, target, [&](const std::byte* from, std::byte* to) {
    hn::Vec<Tag> vectors[kSide];
    unroll<kSide>([&](auto index) {
      vectors[index] = loadSegments(tag, from + index * sourceStride, kSide * sourceStride);
    });
    transposeSegments<kSide>(tag, vectors);
    unroll<kSide>([&](auto index) { storeBytes(vectors[index], tag, to + index * targetStride); });
  });
}

struct TileKernel {
  int64_t rows;
  int64_t columns;
  decltype(&transposeAlong<hn::Full128<uint8_t>>) along;
};

template <typename Tag>
constexpr TileKernel kTileKernel{kSegmentBytes / sizeof(hn::TFromD<Tag>), hn::MaxLanes(Tag()),
                                 transposeAlong<Tag>};

/// How many lines that lie `stride` bytes apart stay in a first-level cache of 64 sets and 8 ways.
/// A stride that is a multiple of a large power of two crowds them into a few sets.
HWY_INLINE int64_t linesThatStay(int64_t stride) {
  return (32 << 10) >> HWY_MAX(__builtin_ctzll(stride | 4096), 6);
}

/// The first of the fewest equal parts of an axis that have at most `most` positions, which is a
/// multiple of the tile's side.
HWY_INLINE TiledAxis partOf(TiledAxis whole, int64_t most) {
  if (int64_t& count = whole.axis.count; count > most) {
    count = hwy::DivCeil(count, hwy::DivCeil(count, most) * whole.side) * whole.side;
  }
  return whole;
}

/// Returns false if no tile fits. The innermost loop follows the side whose lines lie further
/// apart, which then streams through the cache while the other stays there. If too few lines can
/// stay, the block is taken in parts. Many small matrices are better followed from one to the next.
HWY_NOINLINE bool transposeTiles(TileKernel kernel, const CopyBlock& block, const std::byte* source,
                                 std::byte* target) {
  if (block.rows.count < kernel.rows || block.columns.count < kernel.columns) {
    return false;
  }
  const int64_t sourceStride = block.columns.sourceStride;
  const int64_t targetStride = block.rows.targetStride;
  const int64_t lineElements = 4 * kernel.rows;  // A cache line has four segments.
  const int64_t mostRows = linesThatStay(targetStride);
  const int64_t mostColumns = linesThatStay(sourceStride);
  // Few tiles do not repay a call.
  const bool hasFewRows = block.rows.count < 4 * kernel.rows;
  const bool hasFewColumns = block.columns.count < 4 * kernel.columns;
  constexpr int64_t kLeastPartRows = 64;
  const bool followsRows =
      hasFewColumns || block.columns.count > mostColumns
          ? !hasFewRows && mostRows >= HWY_MIN(block.rows.count, kLeastPartRows)
          : !hasFewRows && mostRows >= block.rows.count && sourceStride > targetStride;
  const TiledAxis planes{block.planes, 1};
  TiledAxis rows{block.rows, kernel.rows};
  TiledAxis columns{block.columns, kernel.columns};
  const TiledAxis* outer = &planes;
  const TiledAxis* middle = &rows;
  const TiledAxis* inner = &columns;
  if (block.planes.count * lineElements > block.rows.count * block.columns.count) {
    outer = &columns;
    inner = &planes;
  } else if (followsRows) {
    rows = partOf(rows, mostRows);
    middle = &columns;
    inner = &rows;
  } else if (block.columns.count > mostColumns) {
    columns = partOf(columns, HWY_MAX(mostColumns, lineElements));
    rows = partOf(rows, lineElements);
  }
  const auto transposePart = [&](const std::byte* part, std::byte* partTarget) {
    forEachTile(*outer, part, partTarget, [&](const std::byte* from, std::byte* to) {
      forEachTile(*middle, from, to, [&](const std::byte* tile, std::byte* tileTarget) {
        kernel.along(*inner, sourceStride, targetStride, tile, tileTarget);
      });
    });
  };
  forEachTile({block.rows, rows.axis.count}, source, target,
              [&](const std::byte* from, std::byte* to) {
                forEachTile({block.columns, columns.axis.count}, from, to, transposePart);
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
  using Segment = hn::Full128<T>;
  // Wider vectors would fit fewer of the blocks that models have, and memory is the limit.
  using Wide = hn::CappedTag<T, 32 / sizeof(T)>;
  if constexpr (sizeof(T) == 4) {
    if (transposeNarrow(Wide(), block, source, target)) {
      return true;
    }
  } else if constexpr (sizeof(T) < 4) {
    if (transposeNarrow(Segment(), block, source, target)) {
      return true;
    }
  }
  return transposeTiles(kTileKernel<Wide>, block, source, target) ||
         transposeTiles(kTileKernel<Segment>, block, source, target);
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
