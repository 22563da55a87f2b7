/// Broadcasting, and arithmetic on tracked elements.
///
/// Exporters compute a Reshape's target with ordinary operators, such as Shape, Gather, Mul and
/// Concat. So the rules follow the elements of short integer tensors as symbolic sizes. That is how
/// the shape after such a Reshape is known at load, though the batch size is not.
#pragma once

#include <optional>

#include "ops/shape_context.h"

namespace linnet {

inline constexpr TypeSet kBoolType{kBool};

/// Gives the first output the shape that all inputs broadcast to.
void broadcastShapes(ShapeContext& context);

/// One element of a result from those of the inputs, or nothing if it cannot be told. An unknown
/// element stands for a size, so a rule gives up on a result that could be negative.
using ElementRule = std::optional<Dim> (*)(const SymbolicShape& operands);

/// Sets the output's elements, if those of every input are tracked and the rule gives them all.
void deriveElements(ShapeContext& context, ElementRule rule);

template <ElementRule kRule>
void broadcastShapesAndElements(ShapeContext& context) {
  broadcastShapes(context);
  deriveElements(context, kRule);
}

/// Unknown elements are sizes, so they are not negative.
inline bool isNegative(const Dim& element) {
  return element.known() && element.value() < 0;
}

}  // namespace linnet
