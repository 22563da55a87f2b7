/// The rules of matrix products, for a backend that has its own forms of them.
#pragma once

#include "ops/shape_context.h"

namespace linnet {

void matrixProductTypes(ShapeContext& context);

/// Refuses operands that do not fit.
SymbolicShape matMulOutputShape(const SymbolicShape& left, const SymbolicShape& right);

/// The shape with its last two axes swapped, if `swap` is set.
SymbolicShape swapMatrixAxes(SymbolicShape shape, bool swap);

}  // namespace linnet
