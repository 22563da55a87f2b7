// The operators that work along one axis: softmaxes, running totals and positions of extremes.
#include <limits>

#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

std::vector<ValueId> lowerHardmax(const Node& node, GraphBuilder& builder) {
  const ValueId input = node.inputs[0];
  const int64_t axis = node.attributes.integer("axis", -1);
  const ValueId positions =
      builder.add("CumSum", {filledLike(builder, input, kInt64, 1), builder.integers({axis})},
                  {{"exclusive", int64_t{1}}});
  // ArgMax refuses an empty axis, so it is given one more element, which never wins.
  const ValueId lowest =
      builder.scalar(builder.type(input), -std::numeric_limits<double>::infinity());
  const ValueId padded =
      builder.add("Pad", {input, builder.integers({0, 1}), lowest, builder.integers({axis})});
  const ValueId best = builder.add("ArgMax", {padded}, {{"axis", axis}});
  return {builder.cast(builder.add("Equal", {positions, best}), builder.type(input))};
}

void argExtremeTypes(ShapeContext& context) {
  context.requireType(0, kNumberTypes);
  context.setType(0, kInt64);
}

void argExtremeShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  const int axis = normalizeAxis(context.attributes().integer("axis", 0), shape.size());
  const Dim length = shape[axis];
  shape[axis] = 1;
  require(length != 0 || !provablyDiffer(elementCount(shape), 0), "axis ", axis, " is empty");
  if (!context.attributes().flag("keepdims", true)) {
    shape.erase(axis);
  }
  context.setShape(0, shape);
}

void cumulativeTypes(ShapeContext& context) {
  context.requireType(0, kNumberTypes);
  context.requireType(1, kIndexTypes);
}

void cumulativeShapes(ShapeContext& context) {
  requireOneElement(context, 1);
  if (const std::optional<Integers> axis = context.integers(1)) {
    normalizeAxis(axis->front(), context.shape(0).size());
  }
  sameShape(context);
}

}  // namespace

void defineOperatorsAlongAxis(OperatorRegistry& registry) {
  for (const char* op : {"LogSoftmax", "Softmax"}) {
    registry.add(op, {.attributes = {attr::integer("axis")},
                      .types = uniformTypes<kFloatTypes>,
                      .shapes = sameShapeAlongAxis<-1>});
  }
  registry.add("Hardmax", {.attributes = {attr::integer("axis")},
                           .types = uniformTypes<kFloatTypes>,
                           .shapes = sameShapeAlongAxis<-1>,
                           .lower = lowerHardmax});
  for (const char* op : {"ArgMax", "ArgMin"}) {
    registry.add(op, {.attributes = {attr::integer("axis"), attr::flag("keepdims"),
                                     attr::flag("select_last_index")},
                      .types = argExtremeTypes,
                      .shapes = argExtremeShapes});
  }
  registry.add("LogCumSumExp", {.attributes = {attr::integer("axis")},
                                .types = uniformTypes<kFloatTypes>,
                                .shapes = sameShapeAlongAxis<0>});
  for (const char* op : {"CumProd", "CumSum"}) {
    registry.add(op, {.inputs = {2},
                      .attributes = {attr::flag("exclusive"), attr::flag("reverse")},
                      .types = cumulativeTypes,
                      .shapes = cumulativeShapes,
                      .shapeInputs = {1}});
  }
}

}  // namespace linnet
