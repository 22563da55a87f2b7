/// What passes need to know of ONNX Runtime's own operators.
#pragma once

#include <string_view>

#include "ops/graph_builder.h"

namespace linnet {

inline constexpr std::string_view kMatMulNBits = "com.microsoft.MatMulNBits";

enum NBitsInput { kNBitsWeights = 1, kNBitsScales, kNBitsZeroPoints, kNBitsGroups, kNBitsBias };

/// The attributes of a MatMulNBits, checked.
struct NBitsLayout {
  explicit NBitsLayout(const Attributes& attributes);

  int64_t depth;
  int64_t columns;
  int64_t bits;
  int64_t blockSize;
  int64_t blocks = 0;

  // For each column.
  int64_t weightBytes = 0;
  int64_t zeroPointBytes = 0;
};

/// Whether the operator is one of ONNX Runtime's whose lowering is a float operator between
/// DequantizeLinear and QuantizeLinear.
bool lowersToQdq(std::string_view op);

}  // namespace linnet
