#pragma once

#include "graph/attributes.h"

namespace linnet {

/// How a scatter combines an update with what is already there.
enum class ScatterReduction { kReplace, kAdd, kMultiply, kMax, kMin, kMean };

ScatterReduction scatterReductionOf(const Attributes& attributes);

/// Whether a TensorScatter that reaches the end of its cache goes on at the start.
bool isCircularCache(const Attributes& attributes);

}  // namespace linnet
