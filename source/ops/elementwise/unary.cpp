// Functions of one number, activations among them.
#include <utility>

#include "ops/elementwise/activations.h"
#include "ops/elementwise/elementwise_rules.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

constexpr TypeSet kTypesWithSign = kFloatTypes | kSignedTypes;

void activationTypes(ShapeContext& context) {
  context.requireType(0, context.node().op == "Relu" ? kTypesWithSign : kFloatTypes);
  activationOf(context.node().op, context.attributes());
}

void gatedUnitTypes(ShapeContext& context) {
  uniformTypes<kFloatTypes>(context);
  gateActivationOf(context.node());
}

void gatedUnitShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  const SymbolicShape& values = context.shape(1, shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = unify(shape[axis], values[axis], "the sizes of the gate and the values");
  }
  context.setShape(0, shape);
}

void clipShapes(ShapeContext& context) {
  requireOneElement(context, 1);
  requireOneElement(context, 2);
  sameShape(context);
}

std::vector<ValueId> lowerShrink(const Node& node, GraphBuilder& builder) {
  const ValueId input = widened(builder, node.inputs[0]);
  const float bias = node.attributes.real("bias", 0);
  const float threshold = node.attributes.real("lambd", 0.5f);
  const ValueId rest = builder.add("Where", {addWithScalar(builder, "Greater", input, threshold),
                                             addWithScalar(builder, "Sub", input, bias),
                                             builder.scalar(builder.type(input), 0)});
  const ValueId result = builder.add("Where", {addWithScalar(builder, "Less", input, -threshold),
                                               addWithScalar(builder, "Add", input, bias), rest});
  return {builder.cast(result, builder.type(node.inputs[0]))};
}

void negShapes(ShapeContext& context) {
  sameShape(context);
  // A symbol stands for a size, which is never negative, so only numbers are followed.
  deriveElements(context, [](const SymbolicShape& operands) -> std::optional<Dim> {
    const bool isNumber = operands[0].known() && operands[0].value() != INT64_MIN;
    return isNumber ? std::optional(Dim(0) - operands[0]) : std::nullopt;
  });
}

}  // namespace

void defineUnaryOperators(OperatorRegistry& registry) {
  const auto add = [&](const char* op, decltype(OperatorDefinition::types) types,
                       AttributeDeclarations attributes = {},
                       decltype(OperatorDefinition::lower) lower = nullptr) {
    registry.add(op, {.attributes = std::move(attributes),
                      .types = types,
                      .shapes = sameShape,
                      .lower = lower,
                      .elementwise = true});
  };
  for (const char* op :
       {"Acos",       "Acosh", "Asin", "Asinh", "Atan",     "Atanh",    "Ceil",  "Cos",
        "Cosh",       "Erf",   "Exp",  "Expm1", "Floor",    "Log",      "Log1p", "Mish",
        "Reciprocal", "Round", "Sin",  "Sinh",  "Softplus", "Softsign", "Sqrt",  "Tan"}) {
    add(op, uniformTypes<kFloatTypes>);
  }
  for (const char* op : {"HardSwish", "Relu", "Sigmoid", "Tanh"}) {
    add(op, activationTypes);
  }
  constexpr AttributeDeclaration kAlpha = attr::real("alpha");
  add("Abs", uniformTypes<kNumberTypes>);
  add("Celu", uniformTypes<kFloatTypes>, {kAlpha});
  add("Elu", uniformTypes<kFloatTypes>, {kAlpha});
  add("Gelu", activationTypes, {attr::text("approximate")});
  add("HardSigmoid", activationTypes, {kAlpha, attr::real("beta")});
  add("LeakyRelu", activationTypes, {kAlpha});
  registry.add("Neg",
               {.types = uniformTypes<kTypesWithSign>, .shapes = negShapes, .elementwise = true});
  add("Selu", uniformTypes<kFloatTypes>, {kAlpha, attr::real("gamma")});
  add("Shrink", uniformTypes<kNumberTypes>, {attr::real("bias"), attr::real("lambd")}, lowerShrink);
  add("Sign", uniformTypes<kNumberTypes>);
  add("Swish", activationTypes, {kAlpha});
  add("ThresholdedRelu", uniformTypes<kFloatTypes>, {kAlpha});
  registry.add("GeGLU", {.inputs = {2},
                         .attributes = {attr::text("approximate")},
                         .types = gatedUnitTypes,
                         .shapes = gatedUnitShapes});
  registry.add(
      "SwiGLU",
      {.inputs = {2}, .attributes = {kAlpha}, .types = gatedUnitTypes, .shapes = gatedUnitShapes});
  registry.add("Clip", {.inputs = {1, 3},
                        .types = uniformTypes<kNumberTypes>,
                        .shapes = clipShapes,
                        .elementwise = true});
}

}  // namespace linnet
