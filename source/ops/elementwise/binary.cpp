// Arithmetic on two or more tensors that broadcast together.
#include <algorithm>
#include <utility>

#include "ops/elementwise/elementwise_rules.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

/// Whether Dim's arithmetic gives what the operator does: nothing wraps round, and an unknown
/// result is not negative.
bool actLikeSizes(const SymbolicShape& operands) {
  const bool allKnown = operands[0].known() && operands[1].known();
  return std::all_of(operands.begin(), operands.end(), [&](const Dim& operand) {
    return !operand.known() ||
           (std::in_range<int32_t>(operand.value()) && (allKnown || operand.value() >= 0));
  });
}

std::optional<Dim> sumElement(const SymbolicShape& operands) {
  return actLikeSizes(operands) ? std::optional(operands[0] + operands[1]) : std::nullopt;
}

std::optional<Dim> differenceElement(const SymbolicShape& operands) {
  if (!actLikeSizes(operands)) {
    return std::nullopt;
  }
  const Dim difference = operands[0] - operands[1];
  return difference.known() || operands[1] == 0 ? std::optional(difference) : std::nullopt;
}

std::optional<Dim> productElement(const SymbolicShape& operands) {
  return actLikeSizes(operands) ? std::optional(operands[0] * operands[1]) : std::nullopt;
}

std::optional<Dim> quotientElement(const SymbolicShape& operands) {
  if (isNegative(operands[0]) || !operands[1].known() || operands[1].value() <= 0) {
    return std::nullopt;
  }
  return floorDivide(operands[0], operands[1]);
}

std::optional<Dim> remainderElement(const SymbolicShape& operands) {
  const std::optional<Dim> quotient = quotientElement(operands);
  return quotient ? std::optional(operands[0] - *quotient * operands[1]) : std::nullopt;
}

void powTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes | kIndexTypes);
  context.requireType(1, kNumberTypes);
}

void bitShiftTypes(ShapeContext& context) {
  uniformTypes<kIntegerTypes>(context);
  require(context.attributes().has("direction"), "direction is missing");
  context.attributes().choice("direction", {"LEFT", "RIGHT"});
}

void preluShapes(ShapeContext& context) {
  requireBroadcastsToFirst(context, 1);
  sameShape(context);
}

void variadicTypes(ShapeContext& context) {
  context.requireType(0, context.node().op == "Mean" ? kFloatTypes : kNumberTypes);
  for (int index = 1; index < context.inputCount(); ++index) {
    context.requireType(index, {context.type(0)});
  }
}

ValueId addChain(GraphBuilder& builder, std::string_view op, ValueId first, const Node& node) {
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    first = builder.add(op, {first, builder.cast(node.inputs[index], builder.type(first))});
  }
  return first;
}

std::vector<ValueId> lowerSum(const Node& node, GraphBuilder& builder) {
  return {addChain(builder, "Add", node.inputs[0], node)};
}

std::vector<ValueId> lowerMean(const Node& node, GraphBuilder& builder) {
  const ValueId sum = addChain(builder, "Add", widened(builder, node.inputs[0]), node);
  const ValueId mean = addWithScalar(builder, "Div", sum, static_cast<double>(node.inputs.size()));
  return {builder.cast(mean, builder.type(node.inputs[0]))};
}

std::vector<ValueId> lowerBitwiseNot(const Node& node, GraphBuilder& builder) {
  const ValueId ones = builder.cast(builder.scalar(kInt64, -1), builder.type(node.inputs[0]));
  return {builder.add("BitwiseXor", {node.inputs[0], ones})};
}

}  // namespace

void defineBinaryOperators(OperatorRegistry& registry) {
  using Rule = void (*)(ShapeContext&);
  const auto add = [&](std::string_view op, Rule types, Rule shapes,
                       AttributeDeclarations attributes = {}) {
    registry.add(op, {.inputs = {2},
                      .attributes = std::move(attributes),
                      .types = types,
                      .shapes = shapes,
                      .elementwise = true});
  };
  add("Add", uniformTypes<kNumberTypes>, broadcastShapesAndElements<sumElement>);
  add("Sub", uniformTypes<kNumberTypes>, broadcastShapesAndElements<differenceElement>);
  add("Mul", uniformTypes<kNumberTypes>, broadcastShapesAndElements<productElement>);
  add("Div", uniformTypes<kNumberTypes>, broadcastShapesAndElements<quotientElement>);
  add("Mod", uniformTypes<kNumberTypes>, broadcastShapesAndElements<remainderElement>,
      {attr::flag("fmod")});
  add("Pow", powTypes, broadcastShapes);
  add("PRelu", uniformTypes<kNumberTypes>, preluShapes);
  add("BitShift", bitShiftTypes, broadcastShapes, {attr::text("direction")});
  for (const char* op : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    add(op, uniformTypes<kIntegerTypes>, broadcastShapes);
  }
  for (const std::string_view op : {"Max", "Mean", "Min", "Sum"}) {
    registry.add(op, {.inputs = {1, kVariadic},
                      .types = variadicTypes,
                      .shapes = broadcastShapes,
                      .elementwise = true});
  }
  registry.setLowering("Mean", lowerMean);
  registry.setLowering("Sum", lowerSum);
  registry.add("BitwiseNot", {.types = uniformTypes<kIntegerTypes>,
                              .shapes = sameShape,
                              .lower = lowerBitwiseNot,
                              .elementwise = true});
}

}  // namespace linnet
