/// Merges float32 nodes into the convolutions and products beside them. These passes expect lowered
/// graphs whose Transposes have been sunk.
#pragma once

#include "graph/graph.h"
#include "ops/operator_registry.h"

namespace linnet::passes {

/// Lets a convolution do its own zero padding and read a few-channel NCHW input directly, and a
/// product read its right matrix transposed.
void fuseProductInputs(Graph& graph);

/// Merges the scales and shifts that batch norm becomes, a residual Add and an activation into the
/// convolution or product before them, and an activation into a binary operator.
void fuseEpilogues(Graph& graph, const OperatorRegistry& registry);

/// Makes a ConvChain of each depthwise convolution or pool and its neighbours, and of groups that
/// fit in `lanes` channels and their mean.
void fuseConvChains(Graph& graph, int64_t lanes);

/// Makes an Interleave of each Concat of two halves and the channel shuffle after it.
void fuseChannelShuffles(Graph& graph);

/// Merges the Mul that ends squeeze-and-excitation into the pointwise convolution after it. The
/// passes above do not expect a gate, so this one follows them.
void fuseChannelGates(Graph& graph);

/// Makes products of one input with several constant matrices, such as attention's queries, keys
/// and values, into one product and a Split.
void mergeSiblingProducts(Graph& graph);

/// Makes a PackedGather of each lookup in an embedding table that is also an output layer, here or
/// in a subgraph, so that only the packed table is resident. It follows the passes on subgraphs.
void gatherFromPackedTables(Graph& graph);

}  // namespace linnet::passes
