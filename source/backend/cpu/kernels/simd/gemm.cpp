#include "backend/cpu/kernels/gemm.h"

#include "backend/cpu/kernels/simd/epilogue.h"
#include "backend/cpu/kernels/simd/gemm_pack.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

constexpr bool kHasFma = HWY_NATIVE_FMA != 0;
constexpr int kPanelVectors = kRegisters == 32 || kLanes == 1 ? 4 : 2;
constexpr int kWidestPanelVectors = kPanelVectors == 2 && kHasFma ? 3 : kPanelVectors;

/// More rows than this would spill their pointers on x86.
constexpr int kMostTileRows = 8;

/// The sums share the registers with one step of weights, a broadcast input and, without FMA, a
/// product.
constexpr int tileRowsFor(int vectors) {
  const int rows = (kRegisters - vectors - (kHasFma ? 1 : 2)) / vectors;
  return rows < kMostTileRows ? rows : kMostTileRows;
}

/// What differs from one tile of a panel to the next.
struct GemmTile {
  const float* rows[kMostTileRows];
  int64_t firstRow;
  int64_t weightStride;
  uintptr_t prefetch;
  int64_t prefetchStep;
};

template <int kRows, int kVectors>
void multiplyTile(const Product& product, const GemmTile& tile) {
  const int64_t lastCount = product.columns - (kVectors - 1) * kLanes;
  const auto loadColumns = [&](const float* row, auto vector) LINNET_INLINE {
    return vector + 1 < kVectors ? load(row + vector * kLanes)
                                 : loadFirst(row + vector * kLanes, lastCount);
  };
  Vector sums[kRows][kVectors];
  const auto forEachSum = [&](const auto& body) LINNET_INLINE {
    unroll<kRows>([&](auto row) LINNET_INLINE {
      unroll<kVectors>([&](auto vector) LINNET_INLINE { body(sums[row][vector], row, vector); });
    });
  };

  unroll<kVectors>([&](auto vector) LINNET_INLINE {
    const Vector bias = product.bias != nullptr ? loadColumns(product.bias, vector) : zero();
    unroll<kRows>([&](auto row) LINNET_INLINE { sums[row][vector] = bias; });
  });
  if (product.addend != nullptr) {
    const float* addend = product.addend + tile.firstRow * product.addendStride;
    forEachSum([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
      sum = hn::Add(sum, loadColumns(addend + row * product.addendStride, vector));
    });
  }

  const GemmInput& input = product.input;
  const float* weights = product.weights;
  uintptr_t prefetch = tile.prefetch;
  for (int64_t run = 0; run < input.runCount; ++run) {
    const int64_t begin = input.runOffsets != nullptr ? input.runOffsets[run] : 0;
    const int64_t end = begin + input.runLength;
    for (int64_t step = begin; step < end; ++step) {
      Vector factors[kVectors];
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        factors[vector] = load(weights + vector * kLanes);
      });
      unroll<kRows>([&](auto row) LINNET_INLINE {
        const Vector value = splat(tile.rows[row][step]);
        unroll<kVectors>([&](auto vector) LINNET_INLINE {
          sums[row][vector] = hn::MulAdd(value, factors[vector], sums[row][vector]);
        });
      });
      weights += tile.weightStride;
      prefetchToLevel2(prefetch);
      prefetch += tile.prefetchStep;
    }
  }

  if (isClamp(product.activation)) {
    const Vector low = splat(product.activation.alpha);
    const Vector high = splat(product.activation.beta);
    forEachSum([&](Vector& sum, auto, auto) LINNET_INLINE { sum = clampResult(sum, low, high); });
  }
  const int64_t stride = product.outputStride;
  float* output = product.output + tile.firstRow * stride;
  forEachSum([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
    float* target = output + row * stride + vector * kLanes;
    if (vector + 1 < kVectors) {
      store(sum, target);
    } else {
      storeFirst(sum, target, lastCount);
    }
  });
}

struct GemmTileTable {
  void (*tiles[kWidestPanelVectors][kMostTileRows])(const Product&, const GemmTile&);
  int mostRows[kWidestPanelVectors];
};

template <int kVectors = 1, int kRows = 1>
constexpr GemmTileTable listTiles(GemmTileTable table = {}) {
  table.tiles[kVectors - 1][kRows - 1] = multiplyTile<kRows, kVectors>;
  table.mostRows[kVectors - 1] = kRows;
  if constexpr (kRows < tileRowsFor(kVectors)) {
    return listTiles<kVectors, kRows + 1>(table);
  } else if constexpr (kVectors < kWidestPanelVectors) {
    return listTiles<kVectors + 1, 1>(table);
  } else {
    return table;
  }
}

constexpr GemmTileTable kGemmTiles = listTiles();

void multiplyPanel(const Product& product, int64_t weightStride, Prefetch prefetch) {
  if (product.rows == 0 || product.columns == 0) {
    return;
  }
  const GemmInput& input = product.input;
  const int64_t kind = (product.columns - 1) / kLanes;

  // Tiles of nearly equal height, as a last one of a row or two would wait on FMA latency.
  const int64_t tileCount = (product.rows - 1) / kGemmTiles.mostRows[kind] + 1;
  const int64_t shortHeight = product.rows / tileCount;
  const int64_t tallTiles = product.rows % tileCount;

  // The fetch is spread over the whole product, at no more than a cache line a step.
  constexpr int64_t kLineBytes = 64;
  const int64_t depth = input.runCount * input.runLength;
  GemmTile tile;
  tile.firstRow = 0;
  tile.weightStride = weightStride;
  tile.prefetch = reinterpret_cast<uintptr_t>(product.weights);
  tile.prefetchStep = 0;
  if (prefetch.count > 0 && depth > 0) {
    const int64_t bytes = prefetch.count * static_cast<int64_t>(sizeof(float));
    tile.prefetch = reinterpret_cast<uintptr_t>(prefetch.start);
    tile.prefetchStep = HWY_MIN((bytes - 1) / (tileCount * depth) + 1, kLineBytes);
  }

  int64_t lineOffset = 0;
  int64_t rowInLine = input.firstRow;
  if (rowInLine >= input.rowsPerLine) {
    lineOffset = rowInLine / input.rowsPerLine * input.lineStride;
    rowInLine %= input.rowsPerLine;
  }
  for (int64_t index = 0; index < tileCount; ++index) {
    const int64_t height = shortHeight + (index < tallTiles ? 1 : 0);
    for (int64_t row = 0; row < height; ++row) {
      tile.rows[row] = input.data + lineOffset + rowInLine * input.rowStride;
      if (++rowInLine == input.rowsPerLine) {
        rowInLine = 0;
        lineOffset += input.lineStride;
      }
    }
    kGemmTiles.tiles[kind][height - 1](product, tile);
    if (appliesAfterStore(product.activation)) {
      activateBlock(product.output + tile.firstRow * product.outputStride, product.outputStride,
                    height, product.columns, product.activation);
    }
    tile.firstRow += height;
    tile.prefetch += tile.prefetchStep * depth;
  }
}

double peakLoop(int64_t iterations) {
  // Enough chains to cover the latency of every FMA pipe.
  constexpr int kChains = kRegisters == 32 ? 24 : 12;
  volatile float opaque = 0.5F;
  const Vector half = splat(opaque);
  Vector chains[kChains];
  unroll<kChains>([&](auto chain) LINNET_INLINE { chains[chain] = splat(opaque); });
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    unroll<kChains>([&](auto chain) LINNET_INLINE {
      chains[chain] = hn::MulAdd(chains[chain], half, half);
    });
  }
  unroll<kChains>([&](auto chain) LINNET_INLINE { opaque = hn::GetLane(chains[chain]); });
  return 2.0 * kChains * kLanes * static_cast<double>(iterations);
}

}  // namespace

extern constinit const GemmKernels kGemm{
    .panelWidth = kPanelVectors * kLanes,
    .widestPanel = kWidestPanelVectors * kLanes,
    .tileRows = tileRowsFor(kPanelVectors),
    .pack = packPanel,
    .multiply = multiplyPanel,
    .peakLoop = peakLoop,
};

}  // namespace linnet::kernels::LINNET_TIER
