/// The plan of each product on bytes or by compressed weights.
#pragma once

#include "backend/cpu/fusions/quantization/byte_operators.h"
#include "backend/cpu/kernels/quantized.h"
#include "backend/cpu/ops/conv/conv_geometry.h"

namespace linnet::cpu {

Task planQuantizedConv(Context& context);
Task planQuantizedDepthwise(Context& context, const ConvGeometry& geometry);

/// Empty if the direct product is the better choice.
Task planQuantizedWinograd(Context& context, const ConvGeometry& geometry);

Task planQuantizedMatMul(Context& context);
Task planBlockMatMul(Context& context);

}  // namespace linnet::cpu
