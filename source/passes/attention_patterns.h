#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Replaces the product, softmax and product that exporters write by one Attention.
void recognizeAttention(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
