/// Reading Slices whose bounds are constant, and rewriting them.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace linnet::passes {

/// What a Slice says of one axis. The axis is in [0, rank), and the bounds are as given.
struct AxisSlice {
  int64_t axis = 0;
  int64_t start = 0;
  int64_t end = 0;
  int64_t step = 1;
};

/// Empty for another operator, an unknown rank, or settings that are not constant.
std::optional<std::vector<AxisSlice>> constantSlices(const Graph& graph, const Node& node);

/// Replaces by a Slice each Gather whose indices are a list of consecutive constants.
void turnGathersIntoSlices(Graph& graph);

/// Makes a Slice of a Slice on other axes read the original.
void mergeSlices(Graph& graph);

/// Replaces Slices that together cover one axis of a value by a Split, whose pieces may need no
/// copy.
void joinSlicesIntoSplits(Graph& graph);

}  // namespace linnet::passes
