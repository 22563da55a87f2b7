/// The microkernels of integer products, over any step of dot_product.h.
///
/// On AVX2 some vectors of weights could saturate the instruction that multiplies bytes, and need a
/// longer sequence. A branch for each would be mispredicted, so the steps of depth of a packed
/// panel are sorted by which of their vectors need it, and each kind of step has a loop of its own.
/// The sums are exact in any order.
#pragma once

#include "backend/cpu/kernels/product/tiling.h"
#include "backend/cpu/kernels/simd/dot_product.h"

namespace linnet::kernels::LINNET_BUILD {

/// Follows a panel's weights in the builds that sort steps, and is followed by each step's index.
struct StepOrder {
  /// Bit i of a step's kind says that its vector i may saturate.
  static constexpr int kKinds = 1 << Dot::kPanelVectors;

  /// What the products of such vectors leave out of each column's sum.
  int32_t corrections[Dot::kPanelVectors * kLanes];
  uint32_t counts[kKinds];

  HWY_INLINE const uint32_t* indices() const { return reinterpret_cast<const uint32_t*>(this + 1); }
  HWY_INLINE uint32_t* indices() { return reinterpret_cast<uint32_t*>(this + 1); }
};

/// Reorders `weights` in place, and fills in `order`, which starts as zeros.
template <typename SortingDot>
void sortSteps(int8_t* weights, int64_t steps, int64_t vectors, StepOrder& order) {
  const auto vectorAt = [&](int64_t step, int64_t vector) LINNET_INLINE {
    return weights + (step * vectors + vector) * kByteLanes;
  };
  const auto kindOf = [&](int64_t step) LINNET_INLINE {
    int kind = 0;
    for (int vector = 0; vector < vectors; ++vector) {
      kind |= (SortingDot::maySaturate(vectorAt(step, vector)) ? 1 : 0) << vector;
    }
    return kind;
  };
  uint32_t* indices = order.indices();
  for (int64_t step = 0; step < steps; ++step) {
    indices[step] = static_cast<uint32_t>(step);
  }

  int64_t sorted = 0;
  for (int kind = 0; kind < 1 << vectors; ++kind) {
    for (int64_t step = sorted; step < steps; ++step) {
      if (kindOf(step) != kind) {
        continue;
      }
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const auto moved = loadAs<Ints>(vectorAt(step, vector));
        storeAs(loadAs<Ints>(vectorAt(sorted, vector)), vectorAt(step, vector));
        storeAs(moved, vectorAt(sorted, vector));
        if ((kind >> vector & 1) != 0) {
          int32_t* sums = order.corrections + vector * kLanes;
          storeAs(hn::Sub(loadAs<Ints>(sums), SortingDot::excess(vectorAt(sorted, vector))), sums);
        }
      }
      const uint32_t index = indices[step];
      indices[step] = indices[sorted];
      indices[sorted++] = index;
      ++order.counts[kind];
    }
  }
}

/// The height of a tile, in groups of AnyDot::kRows rows.
template <typename AnyDot>
constexpr int groupsFor(int vectors) {
  return HWY_MIN(AnyDot::kMostSums / vectors, kMostTileRows / AnyDot::kRows);
}

/// The operands of consecutive tiles of one height. A microkernel moves them past its rows.
template <typename AnyDot>
struct IntegerTiles {
  const typename AnyDot::Element* input;
  int64_t rowStride;
  int64_t depth;  ///< In whole steps, and at least one.
  int64_t rows;
  SumRows sums;
  const int32_t* initialSums;
  const typename AnyDot::Weight* weights;
  const StepOrder* order;
  Prefetcher prefetcher;
};

template <typename AnyDot, bool kMaySaturate>
HWY_INLINE auto loadFactor(const typename AnyDot::Weight* weights) {
  if constexpr (kMaySaturate) {
    return AnyDot::splitRight(weights);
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
void multiplyIntegerTiles(IntegerTiles<AnyDot>& tiles) {
  constexpr int kRows = kGroups * AnyDot::kRows;
  const int64_t depth = tiles.depth;
  const int64_t rowStride = tiles.rowStride;
  const int64_t sumStride = tiles.sums.stride;
  Prefetcher prefetcher = tiles.prefetcher;
  for (int64_t first = 0; first < tiles.rows; first += kRows) {
    // A group of two rows may have only one.
    const int64_t lastRow = AnyDot::kRows == 1 ? kRows - 1 : HWY_MIN(tiles.rows - first, kRows) - 1;
    const typename AnyDot::Element* rows[kRows];
    unroll<kRows>([&](auto row) LINNET_INLINE {
      rows[row] = tiles.input + (first + (row + 1 < kRows ? row : lastRow)) * rowStride;
    });
    typename AnyDot::Sums sums[kGroups][kVectors];
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      const auto initial = AnyDot::start(loadAs<Ints>(tiles.initialSums + vector * kLanes));
      unroll<kGroups>([&](auto group) LINNET_INLINE { sums[group][vector] = initial; });
    });

    const auto* weights = tiles.weights;
    const auto addStep = [&](auto kind, int64_t step) LINNET_INLINE {
      const Factors<AnyDot, kind, kVectors> factors(weights);
      unroll<kGroups>([&](auto group) LINNET_INLINE {
        factors.addTo(sums[group], AnyDot::left(rows + group * AnyDot::kRows, step));
      });
      weights += int64_t{kVectors} * kLanes * AnyDot::kDepth;
      prefetcher.advance();
    };
    if constexpr (AnyDot::kSortsSteps) {
      const uint32_t* index = tiles.order->indices();
      unroll<1 << kVectors>([&](auto kind) LINNET_INLINE {
        for (const uint32_t* end = index + tiles.order->counts[kind]; index != end; ++index) {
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

    int32_t* output = tiles.sums.data + first * sumStride;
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
  tiles.input += tiles.rows * rowStride;
  tiles.sums.data += tiles.rows * sumStride;
  tiles.prefetcher = prefetcher;
}

template <typename AnyDot>
struct IntegerTileTable {
  void (*tiles[AnyDot::kPanelVectors][kMostTileRows])(IntegerTiles<AnyDot>&);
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

/// Computes all of `tiles`, which has a row at least, in tiles of nearly equal height.
template <typename AnyDot>
void multiplyInIntegerTiles(IntegerTiles<AnyDot>& tiles, int64_t vectors) {
  static constexpr auto kTable = listIntegerTiles<AnyDot>();
  const int64_t rows = tiles.rows;
  const EvenTiles even((rows - 1) / AnyDot::kRows + 1, kTable.mostGroups[vectors - 1]);
  tiles.rows = HWY_MIN(even.tall * (even.shortHeight + 1) * AnyDot::kRows, rows);
  if (tiles.rows > 0) {
    kTable.tiles[vectors - 1][even.shortHeight](tiles);
  }
  tiles.rows = rows - tiles.rows;
  kTable.tiles[vectors - 1][even.shortHeight - 1](tiles);
}

}  // namespace linnet::kernels::LINNET_BUILD
