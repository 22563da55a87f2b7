/// The internal operators that arithmetic is lowered to, and what rules and executions share.
#pragma once

#include <span>
#include <string_view>

#include "base/axis_vector.h"
#include "graph/attributes.h"

namespace linnet {

/// Max and Min of exactly two inputs.
inline constexpr std::string_view kMaximum = "Maximum";
inline constexpr std::string_view kMinimum = "Minimum";

/// Normalises over the axes from `axis` on, with `epsilon`. Unless the flag `centered` is set, the
/// mean is taken as 0. Only the first input and output are required, and all have one type.
inline constexpr std::string_view kRowNorm = "RowNormalization";

/// Scale and bias broadcast to the input. A residual has its shape, and is added to it first.
enum RowNormInput : uint8_t { kNormInput, kNormScale, kNormBias, kNormResidual };

/// The sum is that of the input and the residual.
enum RowNormOutput : uint8_t { kNormOutput, kNormMean, kNormInverseDeviation, kNormSum };

inline constexpr float kDefaultNormEpsilon = 1e-5f;

/// For each axis, whether a Reduce operator with these `axes` reduces it.
AxisVector<bool> reducedAxes(std::span<const int64_t> axes, int rank, const Attributes& attributes);

}  // namespace linnet
