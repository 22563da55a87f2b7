#pragma once

#include <string_view>

#include "ops/reduce/reduce.h"

namespace linnet::cpu {

/// The CPU's form of LayerNormalization and RMSNormalization. It normalises over the axes from
/// `axis` on, with `epsilon`. Unless the flag `centered` is set, the mean is taken as 0. Only the
/// first input and output are required, and all have one type.
inline constexpr std::string_view kRowNorm = "RowNormalization";

/// One more input, of the first one's shape, which is added to it before all else.
inline constexpr int kNormResidual = kNormBias + 1;

/// One more output: that sum.
inline constexpr int kNormSum = kNormInverseDeviation + 1;

}  // namespace linnet::cpu
