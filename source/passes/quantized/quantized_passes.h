/// Brings every form of quantised graph to the operators of quantized_operators.h. What they do not
/// fit is left to run in floats, or by its exact lowering.
#pragma once

#include "ops/operator_registry.h"

namespace linnet::passes {

/// Whether any node has to do with quantisation. If none has, these passes would do nothing.
bool isQuantized(const Graph& graph);

// These run in this order on the model's own operators, before any weight is expanded. Constants
// must be folded after each.

/// Writes the QLinear operators as float ones between DequantizeLinear and QuantizeLinear.
void expandToQdq(Graph& graph, const OperatorRegistry& registry);

/// Makes activations with one constant scale unsigned, and moves their dequantisation past the
/// operators that only move or select elements.
void useUnsignedBytes(Graph& graph, const OperatorRegistry& registry);

/// Replaces the float operators between dequantisation and quantisation by integer ones.
void fuseQdq(Graph& graph, const OperatorRegistry& registry);

/// Replaces ConvInteger and MatMulInteger, with the dynamic quantisation and the scaling around
/// them.
void fuseIntegerProducts(Graph& graph, const OperatorRegistry& registry);

/// Makes a BlockMatMul of each float product by quantised constant weights.
void keepWeightsCompressed(Graph& graph, const OperatorRegistry& registry);

/// Makes a ByteLookup of each Gather of bytes from a constant table.
void useByteLookups(Graph& graph, const OperatorRegistry& registry);

// This one runs once Transposes have been sunk.

/// Merges a QuantizedAdd into the product before it, and lets an image be quantised and interleaved
/// in one step.
void fuseQuantizedNeighbours(Graph& graph, const OperatorRegistry& registry);

}  // namespace linnet::passes
