/// Each rewrite starts from one float32 node. It overwrites the last node of a pattern with one
/// that computes the same value from the pattern's inputs, and leaves the rest to removeDeadNodes.
/// So a value inside the pattern may have other readers, and the UseIndex stays good enough.
#pragma once

#include "graph/use_index.h"

namespace linnet::passes {

/// Max or Min with a constant becomes Clip, and a clamp of a clamp becomes one.
void recognizeClamp(Graph& graph, const UseIndex& uses, Node& node);

/// x times a function of x: GELU, SiLU, hard-swish or Mish. Starts from that function's node.
void recognizeGate(Graph& graph, const UseIndex& uses, Node& gate);

/// Powers of 1 and 2 become Identity and Mul.
void simplifyPower(Graph& graph, const UseIndex& uses, Node& node);

}  // namespace linnet::passes
