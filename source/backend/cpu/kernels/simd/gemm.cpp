#include "backend/cpu/kernels/gemm.h"

#include "backend/cpu/kernels/simd/gemm_pack.h"
#include "backend/cpu/kernels/simd/gemm_tiles.h"
#include "backend/cpu/kernels/simd/sparse_gemm.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

/// Zen 4 finishes this many sums while it starts the next tile, and stalls on more. So on AVX-512
/// a shallow product, which often finishes a tile, takes low ones.
constexpr int kLowTileSums = 12;
constexpr int kShallowDepth = 128;

template <bool kHalf = false, int kRows, int kVectors, bool kWhole>
HWY_INLINE void addPlainStep(TileSums<kRows, kVectors, kWhole>& sums, int64_t step,
                             const float* weights) {
  Vector factors[kVectors];
  unroll<kVectors>([&](auto vector)
                       LINNET_INLINE { factors[vector] = load(weights + vector * kLanes); });
  sums.template addStep<kHalf>(step, factors);
}

struct PlainTiles {
  static constexpr int kStepsAtOnce = 1;

  static constexpr int rowsFor(int vectors) { return plainTileRows(vectors); }

  template <int kRows, int kVectors>
  static void multiply(const Product& product, const GemmTile& tile) {
    TileSums<kRows, kVectors> sums(product, tile);
    sums.prefetchEnds();
    sums.startFromBias();
    const GemmInput& input = product.input;
    const float* weights = product.weights;
    uintptr_t prefetch = tile.prefetch;
    const auto addStep = [&](int64_t step) LINNET_INLINE {
      addPlainStep(sums, step, weights);
      weights += tile.weightStride;
    };
    if (input.runLength == 1 && input.runOffsets != nullptr) {
      for (int64_t run = 0; run < input.runCount; ++run) {
        addStep(input.runOffsets[run]);
      }
    } else {
      for (int64_t run = 0; run < input.runCount; ++run) {
        const int64_t begin = input.runOffsets != nullptr ? input.runOffsets[run] : 0;
        const int64_t end = begin + input.runLength;
        for (int64_t step = begin; step < end; ++step) {
          addStep(step);
          prefetchToLevel2(prefetch);
          prefetch += tile.prefetchStep;
        }
      }
    }
    sums.finish();
  }

  template <int kRows, int kVectors, bool kHalf>
  static void multiplyStack(const Product& product, const GemmTile& first, int64_t count) {
    const GemmInput& input = product.input;
    constexpr bool kLow = kRows * kVectors <= kLowTileSums;
    const int64_t depth = input.runLength;
    const int64_t weightStride = first.weightStride;
    const int64_t prefetchStep = first.prefetchStep;
    uintptr_t prefetch = first.prefetch;
    Cursor<const float> rows(first.rows[0], 0, input.rowStride);
    GemmTile tile;
    for (tile.firstRow = first.firstRow; count > 0; --count, tile.firstRow += kRows) {
      unroll<kRows>([&](auto row) LINNET_INLINE { tile.rows[row] = rows.next(); });
      TileSums<kRows, kVectors, !kIsAvx512> sums(product, tile);
      // On AVX-512 this costs a shallow product or a first layer more than it saves.
      if (!kIsAvx512 || (!kLow && input.runOffsets == nullptr)) {
        sums.prefetchEnds();
      }
      sums.startFromBias();
      const float* weights = product.weights;
      if (input.runOffsets != nullptr) {
        for (int64_t run = 0; run < input.runCount; ++run, weights += weightStride) {
          addPlainStep<kHalf>(sums, input.runOffsets[run], weights);
        }
      } else {
#if HWY_ARCH_X86
#pragma GCC unroll 4
#endif
        for (int64_t step = 0; step < depth; ++step, weights += weightStride) {
          addPlainStep<kHalf>(sums, step, weights);
          prefetchToLevel2(prefetch);
          prefetch += prefetchStep;
        }
      }
      sums.finish();
    }
  }
};

/// Only the two tallest tiles of each width are common enough to have stacks.
template <auto kRowsFor, int kVectors = kWidestPanelVectors>
constexpr GemmTileTable withStacks(GemmTileTable table) {
  constexpr int kRows = kRowsFor(kVectors);
  table.mostRows[kVectors - 1] = kRows;
  table.stacks[kVectors - 1][kRows - 1] = PlainTiles::multiplyStack<kRows, kVectors, false>;
  table.stacks[kVectors - 1][kRows - 2] = PlainTiles::multiplyStack<kRows - 1, kVectors, false>;
  if constexpr (kIsAvx512 && kVectors > 1) {
    table.halfStacks[kVectors - 1][kRows - 1] = PlainTiles::multiplyStack<kRows, kVectors, true>;
    table.halfStacks[kVectors - 1][kRows - 2] =
        PlainTiles::multiplyStack<kRows - 1, kVectors, true>;
  }
  if constexpr (kVectors > (kIsAvx512 ? 1 : kPanelVectors)) {
    return withStacks<kRowsFor, kVectors - 1>(table);
  }
  return table;
}

constexpr int lowTileRows(int vectors) {
  return HWY_MIN(kLowTileSums / vectors, plainTileRows(vectors));
}

void multiplyPanel(const Product& product, int64_t weightStride, Prefetch prefetch) {
  static constexpr GemmTileTable kTiles = withStacks<plainTileRows>(listTiles<PlainTiles>());
  if constexpr (kIsAvx512) {
    static constexpr GemmTileTable kLowTiles = withStacks<lowTileRows>(listTiles<PlainTiles>());
    if (product.input.runOffsets == nullptr && product.input.runLength <= kShallowDepth) {
      multiplyInTiles(kLowTiles, product, weightStride, prefetch);
      return;
    }
  }
  multiplyInTiles(kTiles, product, weightStride, prefetch);
}

void multiplyRowByTwoPanels(const Product& product, int64_t distance) {
  constexpr int kVectors = 2 * kPanelVectors;
  GemmTile tile;
  tile.firstRow = 0;
  tile.rows[0] = RowWalk(product.input).next();
  TileSums<1, kVectors, true> sums(product, tile);
  sums.startFromBias();
  const float* weights = product.weights;
  for (int64_t step = 0; step < product.input.runLength; ++step) {
    Vector factors[kVectors];
    unroll<kPanelVectors>([&](auto vector) LINNET_INLINE {
      factors[vector] = load(weights);
      factors[kPanelVectors + vector] = load(weights + distance);
      weights += kLanes;
    });
    sums.addStep(step, factors);
  }
  sums.finish();
  if (appliesAfterStore(product.activation)) {
    activateBlock(product.output, 0, 1, product.columns, product.activation);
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
    unroll<kChains>([&](auto chain)
                        LINNET_INLINE { chains[chain] = hn::MulAdd(chains[chain], half, half); });
  }
  unroll<kChains>([&](auto chain) LINNET_INLINE { opaque = hn::GetLane(chains[chain]); });
  return 2.0 * kChains * kLanes * static_cast<double>(iterations);
}

}  // namespace

extern constinit const GemmKernels kGemm{
    .panelWidth = kPanelVectors * kLanes,
    .widestPanel = kWidestPanelVectors * kLanes,
    .tileRows = PlainTiles::rowsFor(kPanelVectors),
    .pack = packPanel,
    .multiply = multiplyPanel,
    .multiplyRowByTwo = multiplyRowByTwoPanels,
    .peakLoop = peakLoop,
    .sparse = kSparseGemmIfAny,
};

}  // namespace linnet::kernels::LINNET_TIER
