/// The epilogue of products. A float32 tile applies it in registers (TileSums::finish), and other
/// kernels leave their sums in the first-level cache for the functions here. Only a clamp is ever
/// applied in registers: other activations follow the store, which keeps the microkernels small.
#pragma once

#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_BUILD {

void activateBlock(float* block, int64_t rowStride, int64_t rows, int64_t columns,
                   const Activation& activation);

/// Each row of sums can be read up to the end of its last vector.
void finishFloatSums(const float* sums, int64_t stride, int64_t rows, int64_t columns,
                     const Epilogue& epilogue);

/// The sums already hold an int32 bias, and are free of all zero points.
void finishIntegerSums(SumRows sums, int64_t rows, int64_t columns, const Epilogue& epilogue);

HWY_INLINE const float* floatsAt(const void* data) {
  return static_cast<const float*>(data);
}

/// NaN stays NaN.
HWY_INLINE Vector clampResult(Vector value, Vector low, Vector high) {
#if HWY_TARGET == HWY_NEON
  return Vector(vminq_f32(vmaxq_f32(value.raw, low.raw), high.raw));
#elif HWY_TARGET == HWY_SCALAR
  const Vector raised = hn::IfThenElse(hn::Lt(value, low), low, value);
  return hn::IfThenElse(hn::Gt(raised, high), high, raised);
#else
  // x86 gives the second operand when either is NaN.
  return hn::Min(high, hn::Max(low, value));
#endif
}

HWY_INLINE bool isClamp(const Activation& activation) {
  return activation.kind == Activation::Kind::kClamp;
}

HWY_INLINE bool appliesAfterStore(const Activation& activation) {
  return activation.kind != Activation::Kind::kNone && !isClamp(activation);
}

HWY_INLINE void activateRows(const Epilogue& epilogue, int64_t first, int64_t rows,
                             int64_t columns) {
  activateBlock(static_cast<float*>(epilogue.output) + first * epilogue.outputStride,
                epilogue.outputStride, rows, columns, epilogue.activation);
}

/// The bias that joins exact sums before the epilogue, or null.
HWY_INLINE const int32_t* integerBias(const Epilogue& epilogue) {
  return epilogue.type != DataType::kFloat32 ? static_cast<const int32_t*>(epilogue.bias) : nullptr;
}

}  // namespace linnet::kernels::LINNET_BUILD
