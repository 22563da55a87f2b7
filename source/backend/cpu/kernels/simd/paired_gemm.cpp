#include "backend/cpu/kernels/simd/paired_gemm.h"

#include "backend/cpu/kernels/simd/gemm_tiles.h"

#if LINNET_PAIRS_PRODUCTS

namespace linnet::kernels::LINNET_TIER {
namespace {

/// For Zen 5. The sums share the registers with three steps of weights and of inputs.
struct ThreeSteps {
  static constexpr int kSteps = 3;
  static constexpr int kFetches = 1;
  static constexpr int kPanelVectors = 2;
  static constexpr int kRowsByVectors[kMostTileVectors] = {0, 8, 5};

  template <int kRows, int kVectors>
  HWY_INLINE static void add(TileSums<kRows, kVectors>& sums, const GemmTile& tile, int64_t step,
                             const float* weights) {
    Vector factors[kSteps][kVectors];
    unroll<kSteps * kVectors>([&](auto index) LINNET_INLINE {
      factors[index / kVectors][index % kVectors] = load(weights + index * kLanes);
    });
    sums.forEach([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
      const float* inputs = tile.rows[row] + step;
      sum = hn::MulAdd(splat(inputs[2]), factors[2][vector], sum);
      sum = hn::MulAdd(hn::Add(splat(inputs[0]), factors[1][vector]),
                       hn::Add(splat(inputs[1]), factors[0][vector]), sum);
    });
  }
};

/// For Zen 4, where broadcasts compete with the additions. So tiles are wide, and inputs stay in
/// registers while the weights pass.
struct FourSteps {
  static constexpr int kSteps = 4;
  static constexpr int kFetches = 2;
  static constexpr int kPanelVectors = 4;
  static constexpr int kRowsByVectors[kMostTileVectors] = {0, 0, 0, 4, 4, 3, 3};

  template <int kRows, int kVectors>
  HWY_INLINE static void add(TileSums<kRows, kVectors>& sums, const GemmTile& tile, int64_t step,
                             const float* weights) {
    const auto weightsAt = [&](int offset, int vector) LINNET_INLINE {
      return inRegister(load(weights + (offset * kVectors + vector) * kLanes));
    };
    Vector inputs[kRows][2];
    unroll<2 * kRows>([&](auto index) LINNET_INLINE {
      inputs[index / 2][index % 2] = splat(tile.rows[index / 2][step + index % 2]);
    });
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      const Vector first = weightsAt(0, vector);
      const Vector second = weightsAt(1, vector);
      unroll<kRows>([&](auto row) LINNET_INLINE {
        Vector& sum = sums.at(row, vector);
        sum = hn::MulAdd(hn::Add(inputs[row][0], second), hn::Add(inputs[row][1], first), sum);
      });
    });
    unroll<2>([&](auto plain) LINNET_INLINE {
      unroll<kRows>([&](auto row) LINNET_INLINE {
        inputs[row][0] = splat(tile.rows[row][step + 2 + plain]);
      });
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        const Vector factor = weightsAt(2 + plain, vector);
        unroll<kRows>([&](auto row) LINNET_INLINE {
          sums.at(row, vector) = hn::MulAdd(inputs[row][0], factor, sums.at(row, vector));
        });
      });
    });
  }
};

template <typename Steps>
struct PairedTiles {
  /// The loop fetches kFetches cache lines for each kSteps, but none for a lone row.
  static constexpr int kStepsAtOnce = Steps::kSteps / Steps::kFetches;

  static constexpr int rowsFor(int vectors) { return Steps::kRowsByVectors[vectors - 1]; }

  template <int kRows, int kVectors>
  static void multiply(const Product& product, const GemmTile& tile) {
    const ProductScales& scales = product.scales;
    TileSums<kRows, kVectors> sums(product, tile);
    sums.prefetchEnds();
    sums.forEach([&](Vector& sum, auto, auto vector)
                     LINNET_INLINE { sum = sums.columnsOrZero(scales.columnCorrections, vector); });

    const float* weights = product.weights;
    uintptr_t prefetch = tile.prefetch;
    for (int64_t step = 0; step < product.input.runLength; step += Steps::kSteps) {
      Steps::add(sums, tile, step, weights);
      weights += Steps::kSteps * kVectors * kLanes;
      unroll<kRows == 1 ? 0 : Steps::kFetches>([&](auto) LINNET_INLINE {
        prefetchToLevel2(prefetch);
        prefetch += tile.prefetchStep;
      });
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

template <typename Steps>
void multiplyPairedPanel(const Product& product, int64_t weightStride, Prefetch prefetch) {
  static constexpr GemmTileTable kTiles = listTiles<PairedTiles<Steps>>();
  multiplyInTiles(kTiles, product, weightStride, prefetch);
}

template <typename Steps>
constexpr PairedGemmKernels pairedKernels(int leastDepth, int columnsToBalance) {
  return {.steps = Steps::kSteps,
          .panelWidth = Steps::kPanelVectors * kLanes,
          .tileRows = PairedTiles<Steps>::rowsFor(Steps::kPanelVectors),
          .leastDepth = leastDepth,
          .columnsToBalance = columnsToBalance,
          .measurePanel = measurePanel,
          .chooseDepthScales = chooseDepthScales,
          .balancePanel = balancePanel,
          .balanceRows = balanceRows,
          .multiply = multiplyPairedPanel<Steps>};
}

}  // namespace

constinit const PairedGemmKernels kPairedInThrees =
    pairedKernels<ThreeSteps>(/*leastDepth=*/56, /*columnsToBalance=*/32);
constinit const PairedGemmKernels kPairedInFours =
    pairedKernels<FourSteps>(/*leastDepth=*/112, /*columnsToBalance=*/96);

}  // namespace linnet::kernels::LINNET_TIER

#endif
