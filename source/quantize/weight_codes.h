/// Rounds float32 weights to narrower types.
#pragma once

#include <optional>

#include "ops/graph_builder.h"

namespace linnet::quantizer {

/// Weights as a Cast or a DequantizeLinear reads them.
struct WeightCodes {
  Constant codes;
  std::optional<Constant> scales{};
  std::optional<Constant> zeroPoints{};
  Attributes attributes{};

  /// The root mean square of the rounding, over that of the weights.
  double error = 0;

  /// Adds the node that gives them as float32.
  ValueId widen(GraphBuilder& builder) const;
};

// Each is empty if a weight is not finite or is out of the type's range.

std::optional<WeightCodes> toFp16Codes(const Constant& weights);

/// Symmetric, with a scale for each position along `axis`.
std::optional<WeightCodes> toInt8Codes(const Constant& weights, int axis);

/// With a scale and a zero point for each block along `axis`.
std::optional<WeightCodes> toInt4Codes(const Constant& weights, int axis, int64_t blockSize);

}  // namespace linnet::quantizer
