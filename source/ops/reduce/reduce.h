/// What the rules and the executions of norms and reductions share.
#pragma once

#include <span>

#include "base/axis_vector.h"
#include "graph/attributes.h"

namespace linnet {

/// Of LayerNormalization and RMSNormalization. Scale and bias broadcast to the input.
enum RowNormInput : uint8_t { kNormInput, kNormScale, kNormBias };
enum RowNormOutput : uint8_t { kNormOutput, kNormMean, kNormInverseDeviation };

inline constexpr float kDefaultNormEpsilon = 1e-5f;

/// For each axis, whether a Reduce operator with these `axes` reduces it.
AxisVector<bool> reducedAxes(std::span<const int64_t> axes, int rank, const Attributes& attributes);

}  // namespace linnet
