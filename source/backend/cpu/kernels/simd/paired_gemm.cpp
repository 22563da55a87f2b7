#include "backend/cpu/kernels/simd/paired_gemm.h"

#include "backend/cpu/kernels/simd/gemm_tiles.h"

#if LINNET_PAIRS_PRODUCTS

namespace linnet::kernels::LINNET_TIER {
namespace {

struct PairedTiles {
  static constexpr int kStepsAtOnce = kPairedSteps;

  /// The sums share the registers with three steps of weights and of inputs, and two factors.
  static constexpr int rowsFor(int vectors) {
    constexpr int kRowsByVectors[kMostTileVectors] = {0, 8, 5, 0};
    return kRowsByVectors[vectors - 1];
  }

  template <int kRows, int kVectors>
  static void multiply(const Product& product, const GemmTile& tile) {
    const ProductScales& scales = product.scales;
    TileSums<kRows, kVectors> sums(product, tile);
    sums.prefetchEnds();
    sums.forEach([&](Vector& sum, auto, auto vector)
                     LINNET_INLINE { sum = sums.columnsOrZero(scales.columnCorrections, vector); });

    const float* weights = product.weights;
    uintptr_t prefetch = tile.prefetch;
    for (int64_t step = 0; step < product.input.runLength; step += kPairedSteps) {
      Vector factors[kPairedSteps][kVectors];
      unroll<kPairedSteps * kVectors>([&](auto index) LINNET_INLINE {
        factors[index / kVectors][index % kVectors] = load(weights + index * kLanes);
      });
      sums.forEach([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
        const float* inputs = tile.rows[row] + step;
        sum = hn::MulAdd(splat(inputs[2]), factors[2][vector], sum);
        sum = hn::MulAdd(hn::Add(splat(inputs[0]), factors[1][vector]),
                         hn::Add(splat(inputs[1]), factors[0][vector]), sum);
      });
      weights += kPairedSteps * kVectors * kLanes;
      prefetchToLevel2(prefetch);
      prefetch += tile.prefetchStep;
    }

    const bool corrects = scales.columnCorrections != nullptr;
    const int64_t termsAt = scales.rowTerms - product.input.data;
    unroll<kRows>([&](auto row) LINNET_INLINE {
      const float* terms = tile.rows[row] + termsAt;
      const Vector correction = corrects ? splat(terms[1]) : zero();
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        sums.at(row, vector) = hn::MulAdd(sums.at(row, vector), splat(terms[0]), correction);
      });
    });
    sums.scaleAndFinish();
  }
};

constexpr GemmTileTable kPairedTiles = listTiles<PairedTiles>();

void multiplyPairedPanel(const Product& product, int64_t weightStride, Prefetch prefetch) {
  multiplyInTiles(kPairedTiles, product, weightStride, prefetch);
}

}  // namespace

constinit const PairedGemmKernels kPairedGemm{
    .panelWidth = 2 * kLanes,
    .tileRows = PairedTiles::rowsFor(2),
    .measurePanel = measurePanel,
    .chooseDepthScales = chooseDepthScales,
    .balancePanel = balancePanel,
    .balanceRows = balanceRows,
    .multiply = multiplyPairedPanel,
};

}  // namespace linnet::kernels::LINNET_TIER

#endif
