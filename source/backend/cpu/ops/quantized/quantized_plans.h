/// The plan of each operator of this family.
#pragma once

#include "backend/cpu/kernels/quantized.h"
#include "backend/cpu/ops/conv/conv_geometry.h"
#include "ops/quantized/quantized_operators.h"

namespace linnet::cpu {

Task planQuantizeBytes(Context& context);
Task planQuantizePlanes(Context& context);
Task planDequantizeBytes(Context& context);
Task planDynamicQuantizeBytes(Context& context);
Task planByteLookup(Context& context);
Task planQuantizedBinary(Context& context);
Task planQuantizedMaxPool(Context& context);
Task planQuantizedAveragePool(Context& context);
Task planQuantizedConv(Context& context);
Task planQuantizedDepthwise(Context& context, const ConvGeometry& geometry);

/// Empty if the direct product is the better choice.
Task planQuantizedWinograd(Context& context, const ConvGeometry& geometry);

Task planQuantizedMatMul(Context& context);
Task planBlockMatMul(Context& context);

inline kernels::ByteRange byteRangeOf(const Attributes& attributes,
                                      std::string_view name = "range") {
  const std::span<const int64_t> range = attributes.integers(name);
  return {static_cast<int32_t>(range[0]), static_cast<int32_t>(range[1]),
          static_cast<int32_t>(range[2])};
}

/// One of the two terms of a QuantizedAdd or QuantizedMul, without its data.
inline kernels::ByteTerm byteTermOf(const Attributes& attributes, int index) {
  return {.zeroPoint = static_cast<int32_t>(attributes.integers("zero_points")[index]),
          .factor = attributes.reals("factors")[index]};
}

}  // namespace linnet::cpu
