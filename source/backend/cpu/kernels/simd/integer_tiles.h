/// The register tiles of integer matrix products, over any step of dot_product.h.
#pragma once

#include "backend/cpu/kernels/integer_gemm.h"
#include "backend/cpu/kernels/simd/dot_product.h"
#include "backend/cpu/kernels/simd/step_order.h"

namespace linnet::kernels::LINNET_TIER {

/// More rows than this would spill their pointers on x86.
inline constexpr int kMostIntegerRows = 8;

/// The height of a tile, in groups of AnyDot::kRows rows.
template <typename AnyDot>
constexpr int groupsFor(int vectors) {
  return HWY_MIN(AnyDot::kMostSums / vectors, kMostIntegerRows / AnyDot::kRows);
}

/// Consecutive tiles of one height.
template <typename AnyDot>
struct TileRun {
  const typename AnyDot::Element* input;
  int32_t* sums;
  int64_t rows;
  const int32_t* initialSums;
  const typename AnyDot::Weight* weights;
  const StepOrder* order;
  uintptr_t prefetch;
  int64_t prefetchStep;
};

template <typename AnyDot, bool kRisky>
HWY_INLINE auto loadFactor(const typename AnyDot::Weight* weights) {
  if constexpr (kRisky) {
    return AnyDot::riskyRight(weights);
  } else {
    return AnyDot::right(weights);
  }
}

/// The vectors of weights of a step of one kind, which may differ in type.
template <typename AnyDot, int kKind, int kVectors>
struct Factors {
  HWY_INLINE explicit Factors(const typename AnyDot::Weight* weights)
      : first(loadFactor<AnyDot, kKind % 2 != 0>(weights)),
        rest(weights + kLanes * AnyDot::kDepth) {}

  HWY_INLINE void addTo(auto* sums, auto input) const {
    *sums = AnyDot::add(*sums, input, first);
    rest.addTo(sums + 1, input);
  }

  decltype(loadFactor<AnyDot, kKind % 2 != 0>(nullptr)) first;
  Factors<AnyDot, kKind / 2, kVectors - 1> rest;
};

template <typename AnyDot>
struct Factors<AnyDot, 0, 0> {
  HWY_INLINE explicit Factors(const void* /*weights*/) {}
  HWY_INLINE void addTo(auto* /*sums*/, auto /*input*/) const {}
};

template <typename AnyDot, int kGroups, int kVectors>
void multiplyIntegerTiles(const IntegerProduct& product, TileRun<AnyDot>& run) {
  constexpr int kRows = kGroups * AnyDot::kRows;
  const int64_t depth = product.paddedDepth;
  const int64_t rowStride = product.rowStride;
  const int64_t sumStride = product.sums.stride;
  const int64_t prefetchStep = run.prefetchStep;
  uintptr_t prefetch = run.prefetch;
  for (int64_t first = 0; first < run.rows; first += kRows) {
    // A group of two rows may have only one.
    const int64_t lastRow = AnyDot::kRows == 1 ? kRows - 1 : HWY_MIN(run.rows - first, kRows) - 1;
    const typename AnyDot::Element* rows[kRows];
    unroll<kRows>([&](auto row) LINNET_INLINE {
      rows[row] = run.input + (first + (row + 1 < kRows ? row : lastRow)) * rowStride;
    });
    typename AnyDot::Sums sums[kGroups][kVectors];
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      const auto initial = AnyDot::start(loadAs<Ints>(run.initialSums + vector * kLanes));
      unroll<kGroups>([&](auto group) LINNET_INLINE { sums[group][vector] = initial; });
    });

    const auto* weights = run.weights;
    const auto addStep = [&](auto kind, int64_t step) LINNET_INLINE {
      const Factors<AnyDot, kind, kVectors> factors(weights);
      unroll<kGroups>([&](auto group) LINNET_INLINE {
        factors.addTo(sums[group], AnyDot::left(rows + group * AnyDot::kRows, step));
      });
      weights += int64_t{kVectors} * kLanes * AnyDot::kDepth;
      prefetchToLevel2(prefetch);
      prefetch += prefetchStep;
    };
    if constexpr (AnyDot::kSortsSteps) {
      const uint32_t* index = run.order->indices();
      unroll<1 << kVectors>([&](auto kind) LINNET_INLINE {
        for (const uint32_t* end = index + run.order->counts[kind]; index != end; ++index) {
          addStep(kind, int64_t{*index} * AnyDot::kDepth);
        }
      });
    } else {
      int64_t step = 0;
      do {
        addStep(std::integral_constant<int, 0>(), step);
        step += AnyDot::kDepth;
      } while (step < depth);
    }

    int32_t* output = run.sums + first * sumStride;
    unroll<kRows>([&](auto row) LINNET_INLINE {
      if (row <= lastRow) {
        unroll<kVectors>([&](auto vector) LINNET_INLINE {
          storeAs(AnyDot::rowOf(sums[row / AnyDot::kRows][vector], row % AnyDot::kRows),
                  output + vector * kLanes);
        });
      }
      output += sumStride;
    });
  }
  run.input += run.rows * rowStride;
  run.sums += run.rows * sumStride;
  run.prefetch = prefetch;
}

template <typename AnyDot>
struct IntegerTileTable {
  void (*tiles[AnyDot::kPanelVectors][kMostIntegerRows])(const IntegerProduct&, TileRun<AnyDot>&);
  int mostGroups[AnyDot::kPanelVectors];
};

template <typename AnyDot, int kVectors = 1, int kGroups = 1>
constexpr IntegerTileTable<AnyDot> listIntegerTiles(IntegerTileTable<AnyDot> table = {}) {
  table.tiles[kVectors - 1][kGroups - 1] = multiplyIntegerTiles<AnyDot, kGroups, kVectors>;
  table.mostGroups[kVectors - 1] = kGroups;
  if constexpr (kGroups < groupsFor<AnyDot>(kVectors)) {
    return listIntegerTiles<AnyDot, kVectors, kGroups + 1>(table);
  } else if constexpr (kVectors < AnyDot::kPanelVectors) {
    return listIntegerTiles<AnyDot, kVectors + 1, 1>(table);
  } else {
    return table;
  }
}

/// Needs a row, a column and a step of depth. The product's panel, bias and zero point are not
/// read.
template <typename AnyDot>
void multiplyInIntegerTiles(const IntegerProduct& product, const int32_t* initialSums,
                            const typename AnyDot::Weight* weights, const StepOrder* order) {
  static constexpr auto kTiles = listIntegerTiles<AnyDot>();
  const int64_t vectors = (product.columns - 1) / kLanes + 1;

  // Tiles of nearly equal height, as a last one of a row or two would wait on latency.
  const int64_t groups = (product.rows - 1) / AnyDot::kRows + 1;
  const int64_t tiles = (groups - 1) / kTiles.mostGroups[vectors - 1] + 1;
  const int64_t height = (groups - 1) / tiles + 1;
  const int64_t tallGroups = (groups - tiles * (height - 1)) * height;

  // The fetch is spread over the whole product, at no more than a cache line a step.
  constexpr int64_t kLineBytes = 64;
  TileRun<AnyDot> run{.input = static_cast<const typename AnyDot::Element*>(product.input),
                      .sums = product.sums.data,
                      .rows = HWY_MIN(tallGroups * AnyDot::kRows, product.rows),
                      .initialSums = initialSums,
                      .weights = weights,
                      .order = order,
                      .prefetch = reinterpret_cast<uintptr_t>(weights),
                      .prefetchStep = 0};
  if (product.prefetchBytes > 0) {
    const int64_t steps = tiles * (product.paddedDepth / AnyDot::kDepth);
    run.prefetch = reinterpret_cast<uintptr_t>(product.prefetch);
    run.prefetchStep = HWY_MIN((product.prefetchBytes - 1) / steps + 1, kLineBytes);
  }
  kTiles.tiles[vectors - 1][height - 1](product, run);
  run.rows = product.rows - run.rows;
  if (run.rows > 0) {
    kTiles.tiles[vectors - 1][height - 2](product, run);
  }
}

}  // namespace linnet::kernels::LINNET_TIER
