/// Finds the activations and norms that exporters write out as several nodes.
#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Replaces the decomposed forms of GELU, SiLU, hard-swish and the norms by their operators.
void recognizeArithmeticPatterns(Graph& graph, const OperatorRegistry& registry);

/// Merges an Add into the lowered LayerNormalization or RMSNormalization that reads it.
void fuseResidualNorms(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
