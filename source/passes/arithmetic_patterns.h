/// Finds the activations that exporters write out as several nodes.
#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Replaces the decomposed forms of GELU, SiLU and hard-swish by their operators.
void recognizeArithmeticPatterns(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
