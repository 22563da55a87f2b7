#pragma once

#include <optional>

#include "graph/use_index.h"

namespace linnet::passes {

/// What a Pad adds to each axis of its input.
struct PadAmounts {
  Dims before;
  Dims after;
};

/// Empty for an unknown rank, or amounts that are not constant.
std::optional<PadAmounts> constantPadAmounts(const Graph& graph, const Node& pad);

/// Moves a constant Pad into the padding of the convolution or pool after it, where that is exact.
void foldPads(Graph& graph);

/// What an operator makes of the elements in its window.
enum class WindowUse { kWeightedSum, kSum, kAverage, kMax };

/// Moves a constant Pad before a convolution or pool into that node's own padding, if that is
/// exact. The node has ONNX's attributes, but may be a backend's form with its channels last.
void foldPad(const Graph& graph, const UseIndex& uses, Node& node, WindowUse use,
             bool channelsLast);

}  // namespace linnet::passes
