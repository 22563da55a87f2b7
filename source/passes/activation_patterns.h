/// Finds the activations that exporters write out as several nodes.
#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Replaces the decomposed forms of GELU, SiLU, hard-swish, Mish and Clip by those operators, and
/// simplifies squares. It looks only at float32 nodes.
void recognizeActivations(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
