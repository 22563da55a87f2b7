/// Matrix products whose weights have 16 bits. Inputs and results are float32.
///
/// A panel keeps two steps of depth in the room that a float panel has for one, and is addressed in
/// floats like one. Columns of fp16 are scaled by powers of two, so no weight is out of range.
#pragma once

#include "backend/cpu/kernels/gemm.h"

namespace linnet::kernels {

struct HalfGemmKernels {
  /// As a profile shows it.
  const char* name;

  /// Narrows a float panel of an even depth and `width` columns, and writes a scale for each.
  void (*narrowPanel)(const float* panel, int64_t depth, int64_t width, float* target,
                      float* columnScales);

  /// Null if the weights are widened and the arithmetic is float32. Inputs are then read where they
  /// lie, in runs of even length. Otherwise they are narrowed by this first, two to a float, and
  /// the product's depth counts those pairs.
  void (*narrowRows)(const RowsToPrepare& rows);

  /// As GemmKernels::multiply, with the same panel widths.
  void (*multiply)(const Product& product, int64_t weightStride, Prefetch prefetch);
};

/// For tiers without 16-bit arithmetic.
struct WideningGemmKernels {
  HalfGemmKernels fp16;
  HalfGemmKernels bf16;

  /// Undoes `fp16.narrowPanel`, for any even run of its steps.
  void (*widenFp16Panel)(const float* panel, int64_t depth, int64_t width, float* target,
                         const float* columnScales);
};

}  // namespace linnet::kernels
