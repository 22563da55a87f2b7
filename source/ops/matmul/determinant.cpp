#include "ops/operator_registry.h"

namespace linnet {
namespace {

void determinantTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
}

void determinantShapes(ShapeContext& context) {
  const SymbolicShape& shape = context.shape(0);
  require(shape.size() >= 2, "the input has ", shape.size(), " dimensions; expected at least 2");
  unify(shape[shape.size() - 2], shape.back(), "the rows and columns of the matrix");
  context.setShape(0, shape.slice(0, shape.size() - 2));
}

}  // namespace

void defineDeterminant(OperatorRegistry& registry) {
  registry.add("Det", {.types = determinantTypes, .shapes = determinantShapes});
}

}  // namespace linnet
