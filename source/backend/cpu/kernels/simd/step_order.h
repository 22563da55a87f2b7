/// Sorts the steps of depth of a packed panel by which of its vectors of weights are risky, so that
/// each kind has a loop without branches. Sums are exact in any order.
#pragma once

#include "backend/cpu/kernels/simd/dot_product.h"

namespace linnet::kernels::LINNET_TIER {

/// Follows a panel's weights on the tiers that sort steps, and is followed by each step's index.
struct StepOrder {
  /// Bit i of a step's kind says that its vector i is risky.
  static constexpr int kKinds = 1 << Dot::kPanelVectors;

  /// What the products of risky weights leave out of each column's sum.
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
      kind |= (SortingDot::isRisky(vectorAt(step, vector)) ? 1 : 0) << vector;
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

}  // namespace linnet::kernels::LINNET_TIER
