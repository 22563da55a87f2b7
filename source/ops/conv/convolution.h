/// The rules of convolutions, for a backend that has its own forms of them.
#pragma once

#include "ops/conv/window.h"
#include "ops/shape_context.h"

namespace linnet {

void convTypes(ShapeContext& context);

/// The input and the result are [N, ..., C], and the weights as ONNX has them. Refuses inputs that
/// do not fit.
SymbolicShape convOutputShape(const SymbolicShape& input, const SymbolicShape& weights,
                              const Attributes& attributes);

/// Of a node with DeformConv's inputs and attributes, as [N, C, ...].
SymbolicShape deformConvOutputShape(const ShapeContext& context);

}  // namespace linnet
