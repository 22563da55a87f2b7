/// The settings of Slices and Pads, where they are all constant.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace linnet::passes {

/// Empty if the value is absent or not constant.
std::optional<Integers> constantList(const Graph& graph, ValueId id);

/// What a Slice says of one axis. The axis is in [0, rank), and the bounds are as given.
struct AxisSlice {
  int64_t axis = 0;
  int64_t start = 0;
  int64_t end = 0;
  int64_t step = 1;
};

/// Empty for another operator, an unknown rank, or settings that are not constant.
std::optional<std::vector<AxisSlice>> constantSlices(const Graph& graph, const Node& node);

/// Turns a node into a Slice.
void makeSlice(Graph& graph, Node& node, ValueId source, const std::vector<AxisSlice>& slices);

/// What a Pad adds to each axis of its input.
struct PadAmounts {
  Dims before;
  Dims after;
};

/// Empty for an unknown rank, or amounts that are not constant.
std::optional<PadAmounts> constantPadAmounts(const Graph& graph, const Node& pad);

}  // namespace linnet::passes
