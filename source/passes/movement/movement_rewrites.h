/// The steps of simplifyMovement.
#pragma once

#include "graph/graph.h"

namespace linnet::passes {

/// Makes each chain of Reshapes and their kin one Reshape. Where a constant can say what a target
/// computed from shapes does, it takes that target's place.
void mergeReshapes(Graph& graph);

/// Turns movers that provably change nothing into Identities.
void removeIdleMovers(Graph& graph);

/// For a Gather of a list of neighbouring positions, which may be just one.
void turnGathersIntoSlices(Graph& graph);

/// Makes a Slice of a Slice on other axes read the original.
void mergeSlices(Graph& graph);

/// Replaces Slices that share out one axis of a value by a Split, whose pieces may need no copy.
void joinSlicesIntoSplits(Graph& graph);

/// Moves a constant Pad into the padding of the convolution or pool after it, where that is exact.
void foldPads(Graph& graph);

}  // namespace linnet::passes
