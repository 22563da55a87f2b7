/// The activation operators as Activation values, which kernels take and fusions pass on.
#pragma once

#include <optional>
#include <string_view>

#include "base/activation.h"
#include "graph/graph.h"

namespace linnet {

/// What a node does to its first input, if that is float32 and an Activation can say it: Relu, Clip
/// with constant bounds, LeakyRelu, HardSigmoid, HardSwish, Sigmoid, Swish, Tanh or Gelu.
std::optional<Activation> activationOf(const Node& node, const Graph& graph);

/// The same for any type, for the operators that their attributes define: all but Clip.
std::optional<Activation> activationOf(std::string_view op, const Attributes& attributes);

/// What a GeGLU or a SwiGLU does to its first input.
Activation gateActivationOf(const Node& node);

}  // namespace linnet
