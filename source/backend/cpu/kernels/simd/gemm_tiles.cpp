#include "backend/cpu/kernels/simd/gemm_tiles.h"

namespace linnet::kernels::LINNET_TIER {

void multiplyInTiles(const GemmTileTable& table, const Product& product, int64_t weightStride,
                     Prefetch prefetch) {
  if (product.rows == 0 || product.columns == 0) {
    return;
  }
  const int64_t kind = (product.columns - 1) / kLanes;

  // Tiles of nearly equal height, as a last one of a row or two would wait on FMA latency.
  const int64_t tileCount = (product.rows - 1) / table.mostRows[kind] + 1;
  const int64_t shortHeight = product.rows / tileCount;
  const int64_t tallTiles = product.rows % tileCount;

  // The fetch is spread over the whole product, at no more than a cache line a turn of the loop. A
  // lone tile reads each weight once, and the core streams those faster by itself.
  constexpr int64_t kLineBytes = 64;
  const int64_t turns = product.input.runCount * product.input.runLength / table.stepsAtOnce;
  GemmTile tile;
  tile.firstRow = 0;
  tile.weightStride = weightStride;
  tile.prefetch = reinterpret_cast<uintptr_t>(product.weights);
  tile.prefetchStep = 0;
  if (prefetch.count > 0 && turns > 0 && tileCount > 1) {
    const int64_t bytes = prefetch.count * static_cast<int64_t>(sizeof(float));
    tile.prefetch = reinterpret_cast<uintptr_t>(prefetch.start);
    tile.prefetchStep = HWY_MIN((bytes - 1) / (tileCount * turns) + 1, kLineBytes);
  }

  // Enough rows to be worth a call, and few enough to be in the first-level cache.
  constexpr int64_t kRowsToActivate = 32;
  int64_t activated = 0;
  RowWalk rows(product.input);
  const bool stacks = (kIsAvx512 || product.columns % kLanes == 0) && turns > 0 &&
                      (product.input.runOffsets == nullptr || product.input.runLength == 1);
  const bool halfEmpty = kIsAvx512 && kind > 0 && (product.columns - 1) % kLanes < kLanes / 2;
  const auto& stackTable = halfEmpty ? table.halfStacks : table.stacks;
  for (int64_t index = 0, count = 1; index < tileCount; index += count) {
    const int64_t height = shortHeight + (index < tallTiles ? 1 : 0);
    const auto stack = stacks ? stackTable[kind][height - 1] : nullptr;
    if (stack != nullptr && rows.leftInLine() >= height) {
      count = (index < tallTiles ? tallTiles : tileCount) - index;
      const int64_t mostRows = HWY_MIN(rows.leftInLine(), appliesAfterStore(product.activation)
                                                              ? kRowsToActivate + height - 1
                                                              : product.rows);
      if (count * height > mostRows) {
        count = mostRows / height;
      }
      tile.rows[0] = rows.next(count * height);
      stack(product, tile, count);
    } else {
      count = 1;
      rows.take(height, tile.rows);
      table.tiles[kind][height - 1](product, tile);
    }
    tile.firstRow += count * height;
    if (appliesAfterStore(product.activation) &&
        (tile.firstRow - activated >= kRowsToActivate || tile.firstRow == product.rows)) {
      activateBlock(product.output + activated * product.outputStride, product.outputStride,
                    tile.firstRow - activated, product.columns, product.activation);
      activated = tile.firstRow;
    }
    tile.prefetch += tile.prefetchStep * turns * count;
  }
}

}  // namespace linnet::kernels::LINNET_TIER
