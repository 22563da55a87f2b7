/// The rules of pools, for a backend that has its own forms of them.
#pragma once

#include "base/function_ref.h"
#include "ops/graph_builder.h"

namespace linnet {

/// The rank of the input, as `kernel_shape` implies it.
int poolRank(const Attributes& attributes);

/// The input and the result are [N, ..., C]. Refuses an input that does not fit.
SymbolicShape poolOutputShape(const SymbolicShape& input, const Attributes& attributes);

/// Adds the nodes of an LpPool or GlobalLpPool, given how to add those that sum each window.
ValueId addLpNorm(const Node& node, GraphBuilder& builder, FunctionRef<ValueId(ValueId)> sum);

}  // namespace linnet
