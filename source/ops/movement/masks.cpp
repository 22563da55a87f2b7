// The operators that choose each element by its position.
#include <optional>
#include <vector>

#include "ops/graph_builder.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void triluShapes(ShapeContext& context) {
  const SymbolicShape& shape = context.shape(0);
  require(shape.size() >= 2, "the input has ", shape.size(), " dimensions; expected at least 2");
  requireOneElement(context, 1);
  context.setShape(0, shape);
}

void eyeLikeTypes(ShapeContext& context) {
  const DataType type = context.attributes().type("dtype", context.type(0));
  requireSupported(kPlainTypes.contains(type), "type ", type, " is not supported");
  context.setType(0, type);
}

void eyeLikeShapes(ShapeContext& context) {
  context.setShape(0, context.shape(0, 2));
}

/// A diagonal is what the two triangles that it bounds have in common.
std::vector<ValueId> lowerEyeLike(const Node& node, GraphBuilder& builder) {
  const ValueId diagonal = builder.integers({node.attributes.integer("k", 0)});
  const ValueId ones = builder.add("ConstantOfShape", {builder.add("Shape", {node.inputs[0]})},
                                   {{"value", Constant::scalar(builder.type(node.outputs[0]), 1)}});
  const ValueId upper = builder.add("Trilu", {ones, diagonal});
  return {builder.add("Trilu", {upper, diagonal}, {{"upper", int64_t{0}}})};
}

void oneHotTypes(ShapeContext& context) {
  context.requireType(0, kNumberTypes);
  context.requireType(1, kNumberTypes);
  context.requireType(2, kPlainTypes);
  context.setType(0, context.type(2));
}

void oneHotShapes(ShapeContext& context) {
  requireOneElement(context, 1);
  require(!provablyDiffer(elementCount(context.shape(2)), 2), "the values have the shape ",
          context.shape(2), "; expected two elements");
  const std::optional<Integers> depth = context.integers(1);
  SymbolicShape shape = context.shape(0);
  shape.insert(normalizeAxis(context.attributes().integer("axis", -1), shape.size() + 1),
               depth ? depth->front() : Dim::unknown());
  context.setShape(0, shape);
}

}  // namespace

void defineMasks(OperatorRegistry& registry) {
  registry.add("Trilu", {.inputs = {1, 2},
                         .attributes = {attr::flag("upper")},
                         .types = indexedTypes,
                         .shapes = triluShapes});
  registry.add("EyeLike", {.attributes = {attr::integer("dtype"), attr::integer("k")},
                           .types = eyeLikeTypes,
                           .shapes = eyeLikeShapes,
                           .lower = lowerEyeLike});
  registry.add("OneHot", {.inputs = {3},
                          .attributes = {attr::integer("axis")},
                          .types = oneHotTypes,
                          .shapes = oneHotShapes,
                          .shapeInputs = {1}});
}

}  // namespace linnet
