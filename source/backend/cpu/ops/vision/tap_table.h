#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/kernels/resample.h"

namespace linnet::cpu {

/// For each position along an axis of a result, the weighted places of a source that it sums.
struct TapTable {
  void add(int64_t offset, float weight) {
    offsets.push_back(offset);
    weights.push_back(weight);
  }

  /// Later taps belong to the next position.
  void endPosition() { firstTaps.push_back(std::ssize(offsets)); }

  int64_t positions() const { return std::ssize(firstTaps) - 1; }

  /// The tables of a blend over the positions from `begin` up to `end`.
  kernels::Blend blendOf(int64_t begin, int64_t end) const {
    return {.firstTaps = firstTaps.data() + begin,
            .offsets = offsets.data(),
            .weights = weights.data(),
            .positions = end - begin};
  }

  std::vector<int64_t> firstTaps{0};
  std::vector<int64_t> offsets;
  std::vector<float> weights;
};

}  // namespace linnet::cpu
