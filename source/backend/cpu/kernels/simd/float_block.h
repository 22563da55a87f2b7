#pragma once

#include "backend/cpu/kernels/quantized.h"
#include "backend/cpu/kernels/simd/epilogue.h"
#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_TIER {

/// Applies all of a FloatBlock but its scales. `columnsAt(place)(row)` gives a vector of sums.
template <typename ColumnsAt>
HWY_INLINE void writeFloatBlock(const FloatBlock& sharedBlock, const ColumnsAt& columnsAt) {
  // A copy, so that the compiler knows that no store changes it.
  const FloatBlock block = sharedBlock;
  forEachVector(block.columns, [&](auto place) LINNET_INLINE {
    const auto sumAt = columnsAt(place);
    const Vector bias = block.bias != nullptr ? place.read(block.bias) : zero();
    for (int64_t row = 0; row < block.rows; ++row) {
      Vector value = hn::Add(sumAt(row), bias);
      if (block.addend != nullptr) {
        value = hn::Add(value, place.read(block.addend + row * block.outputStride));
      }
      place.write(value, block.output + row * block.outputStride);
    }
  });
  if (block.activation.kind != Activation::Kind::kNone) {
    activateBlock(block.output, block.outputStride, block.rows, block.columns, block.activation);
  }
}

}  // namespace linnet::kernels::LINNET_TIER
