/// Products and convolutions of 8-bit integers. They lower to int32 arithmetic, which is exact.

#include "ops/conv/window.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

constexpr TypeSet kByteTypes{kInt8, kUInt8};

/// `values` as int32, less a zero point that may be absent.
ValueId centered(GraphBuilder& builder, ValueId values, ValueId zeroPoint) {
  const ValueId wide = builder.cast(values, kInt32);
  return zeroPoint == kNoValue ? wide : builder.add("Sub", {wide, builder.cast(zeroPoint, kInt32)});
}

/// Makes a list of parameters run along the axis that has `laterAxes` after it.
ValueId alongAxis(GraphBuilder& builder, ValueId parameters, int laterAxes) {
  if (parameters == kNoValue) {
    return kNoValue;
  }
  Integers shape(laterAxes + 1, 1);
  shape[0] = -1;
  return builder.add("Reshape", {parameters, builder.integers(shape)});
}

ValueId asScalar(GraphBuilder& builder, ValueId parameter) {
  return parameter == kNoValue || builder.graph().rank(parameter) == 0
             ? parameter
             : builder.add("Reshape", {parameter, builder.integers({})});
}

/// Prepares a scale or zero point of a product's operand. A list has an entry for each row of the
/// left operand, or for each column of the right one.
ValueId forProduct(GraphBuilder& builder, ValueId parameters, bool isLeft) {
  if (parameters == kNoValue || knownRank(builder, {parameters}) != 1) {
    return parameters;
  }
  if (builder.value(parameters).shape.value()[0] == 1) {
    return asScalar(builder, parameters);
  }
  return isLeft ? alongAxis(builder, parameters, 1) : parameters;
}

ValueId integerProduct(GraphBuilder& builder, ValueId left, ValueId leftZero, ValueId right,
                       ValueId rightZero) {
  return builder.add("MatMul", {centered(builder, left, forProduct(builder, leftZero, true)),
                                centered(builder, right, forProduct(builder, rightZero, false))});
}

ValueId integerConvolution(GraphBuilder& builder, const Attributes& attributes, ValueId input,
                           ValueId inputZero, ValueId weights, ValueId weightZero) {
  const int rank = knownRank(builder, {weights, input});
  return builder.add("Conv",
                     {centered(builder, input, asScalar(builder, inputZero)),
                      centered(builder, weights, alongAxis(builder, weightZero, rank - 1))},
                     attributes);
}

/// Turns the int32 sums of a QLinear operator into its output.
ValueId requantize(GraphBuilder& builder, const Node& node, ValueId sums, ValueId leftScale,
                   ValueId rightScale) {
  const ValueId factor = builder.add(
      "Div", {builder.add("Mul", {leftScale, rightScale}), asScalar(builder, node.inputs[6])});
  const ValueId scaled =
      builder.add("Mul", {builder.cast(sums, kFloat32), builder.cast(factor, kFloat32)});
  return builder.add("QuantizeLinear", {scaled, builder.scalar(kFloat32, 1), node.inputs[7]});
}

void integerTypes(ShapeContext& context) {
  for (const int operand : {0, 1}) {
    context.requireType(operand, kByteTypes);
    context.requireSameType(operand + 2, operand);
  }
  context.setType(0, kInt32);
}

void qLinearTypes(ShapeContext& context) {
  for (const int operand : {0, 3}) {
    context.requireType(operand, kByteTypes);
    context.requireSameType(operand + 2, operand);
  }
  context.requireType(1, kFloatTypes);
  context.requireSameType(4, 1);
  context.requireSameType(6, 1);
  context.requireType(7, kByteTypes);
  if (context.hasInput(8)) {
    context.requireType(8, {kInt32});
  }
  context.setType(0, context.type(7));
}

std::vector<ValueId> lowerMatMulInteger(const Node& node, GraphBuilder& builder) {
  return {integerProduct(builder, node.input(0), node.input(2), node.input(1), node.input(3))};
}

std::vector<ValueId> lowerConvInteger(const Node& node, GraphBuilder& builder) {
  return {integerConvolution(builder, node.attributes, node.input(0), node.input(2), node.input(1),
                             node.input(3))};
}

std::vector<ValueId> lowerQLinearMatMul(const Node& node, GraphBuilder& builder) {
  const ValueId sums =
      integerProduct(builder, node.input(0), node.input(2), node.input(3), node.input(5));
  const ValueId leftScale = forProduct(builder, node.input(1), true);
  return {requantize(builder, node, sums, leftScale, forProduct(builder, node.input(4), false))};
}

std::vector<ValueId> lowerQLinearConv(const Node& node, GraphBuilder& builder) {
  const int spatialAxes = knownRank(builder, {node.input(3), node.input(0)}) - 2;
  ValueId sums = integerConvolution(builder, node.attributes, node.input(0), node.input(2),
                                    node.input(3), node.input(5));
  if (node.input(8) != kNoValue) {
    sums = builder.add("Add", {sums, alongAxis(builder, node.input(8), spatialAxes)});
  }
  const ValueId inputScale = asScalar(builder, node.input(1));
  return {
      requantize(builder, node, sums, inputScale, alongAxis(builder, node.input(4), spatialAxes))};
}

void matMulIntegerShapes(ShapeContext& context) {
  context.setShape(0, shapeByRuleOf("MatMul", context, {0, 1}));
}

void convIntegerShapes(ShapeContext& context) {
  context.setShape(0, shapeByRuleOf("Conv", context, {0, 1}));
}

void qLinearMatMulShapes(ShapeContext& context) {
  requireOneElement(context, 6, "y_scale");
  context.setShape(0, shapeByRuleOf("MatMul", context, {0, 3}));
}

void qLinearConvShapes(ShapeContext& context) {
  requireOneElement(context, 6, "y_scale");
  context.setShape(0, shapeByRuleOf("Conv", context, {0, 3, 8}));
}

}  // namespace

void defineIntegerProducts(OperatorRegistry& registry) {
  registry.add("MatMulInteger", {.inputs = {2, 4},
                                 .types = integerTypes,
                                 .shapes = matMulIntegerShapes,
                                 .lower = lowerMatMulInteger});
  registry.add("ConvInteger", {.inputs = {2, 4},
                               .attributes = windowAttributes({attr::integer("group")}),
                               .types = integerTypes,
                               .shapes = convIntegerShapes,
                               .lower = lowerConvInteger});
  registry.add("QLinearMatMul", {.inputs = {8},
                                 .types = qLinearTypes,
                                 .shapes = qLinearMatMulShapes,
                                 .lower = lowerQLinearMatMul});
  registry.add("QLinearConv", {.inputs = {8, 9},
                               .attributes = windowAttributes({attr::integer("group")}),
                               .types = qLinearTypes,
                               .shapes = qLinearConvShapes,
                               .lower = lowerQLinearConv});
}

}  // namespace linnet
