#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Turns a ConvTranspose into a Conv, which writes its sums straight to the output, merges with its
/// neighbours and may take Winograd's method.
///
/// At a stride of 1 it is a Conv with the filter reversed. Along a single axis, a stride of s gives
/// each input position s outputs, and each of those has every s-th tap. With the channels last
/// they lie side by side, so they are the output of one Conv with s times the channels. Along
/// several axes, a copy then moves each phase to its line, and phases that differ in their number
/// of taps take a Conv each.
void rewriteTransposedConvs(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
