// The norms over trailing axes, or over axes that the node lists.
#include <algorithm>

#include "ops/elementwise/arithmetic_operators.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void layerNormTypes(ShapeContext& context) {
  uniformTypes<kFloatTypes>(context);
  const DataType statistics = context.attributes().type("stash_type", kFloat32);
  require(kFloatTypes.contains(statistics), "stash_type is ", statistics,
          "; expected a float type");
  context.setType(kNormMean, statistics);
  context.setType(kNormInverseDeviation, statistics);
}

void rmsNormTypes(ShapeContext& context) {
  checkWorkingType(context.attributes(), "stash_type");
  context.requireType(kNormInput, kFloatTypes);
  context.requireType(kNormScale, kFloatTypes);
  context.setType(kNormOutput, context.type(kNormScale));
}

void rowNormShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(kNormInput);
  requireBroadcastsToFirst(context, kNormScale);
  requireBroadcastsToFirst(context, kNormBias);
  if (context.hasInput(kNormResidual)) {
    const SymbolicShape& residual = context.shape(kNormResidual, shape.size());
    for (int axis = 0; axis < shape.size(); ++axis) {
      unify(shape[axis], residual[axis], "the sizes of the input and the residual");
    }
  }
  context.setShape(kNormOutput, shape);
  context.setShape(kNormSum, shape);
  const int axis = normalizeAxis(context.attributes().integer("axis", -1), shape.size());
  std::fill(shape.begin() + axis, shape.end(), Dim(1));
  context.setShape(kNormMean, shape);
  context.setShape(kNormInverseDeviation, shape);
}

std::vector<ValueId> lowerRowNorm(const Node& node, GraphBuilder& builder) {
  const DataType type = workingType(builder.type(node.inputs[kNormInput]));
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    input = input != kNoValue ? builder.cast(input, type) : kNoValue;
  }
  std::vector<ValueId> outputs =
      builder.addWithOutputs(static_cast<int>(node.outputs.size()), kRowNorm, inputs,
                             {{"axis", node.attributes.integer("axis", -1)},
                              {"centered", int64_t{node.op == "LayerNormalization" ? 1 : 0}},
                              {"epsilon", node.attributes.real("epsilon", kDefaultNormEpsilon)}});
  outputs[kNormOutput] = builder.cast(outputs[kNormOutput], builder.type(node.inputs[kNormScale]));
  for (size_t index = kNormMean; index < outputs.size(); ++index) {
    outputs[index] = builder.cast(outputs[index], node.attributes.type("stash_type", kFloat32));
  }
  return outputs;
}

void lpNormShapes(ShapeContext& context) {
  normalizeAxis(context.attributes().integer("axis", -1), context.shape(0).size());
  sameShape(context);
}

void lpNormTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  const int64_t order = context.attributes().integer("p", 2);
  require(order == 1 || order == 2, "p is ", order, "; expected 1 or 2");
}

ValueId divideUnlessByZero(GraphBuilder& builder, ValueId values, ValueId divisor) {
  const ValueId isZero = addWithScalar(builder, "Equal", divisor, 0);
  const ValueId one = builder.scalar(builder.type(divisor), 1);
  return builder.add("Div", {values, builder.add("Where", {isZero, one, divisor})});
}

/// Each row is first divided by its peak, so that its squares neither overflow nor vanish. A row of
/// zeros stays as it is.
std::vector<ValueId> lowerLpNorm(const Node& node, GraphBuilder& builder) {
  const ValueId given = widened(builder, node.inputs[0]);
  const ValueId axes = builder.integers({node.attributes.integer("axis", -1)});
  const ValueId peak =
      finitePeak(builder, builder.add("ReduceMax", {builder.add("Abs", {given}), axes}));
  const ValueId input = divideUnlessByZero(builder, given, peak);
  const ValueId norm =
      builder.add(node.attributes.integer("p", 2) == 1 ? "ReduceL1" : "ReduceL2", {input, axes});
  return {builder.cast(divideUnlessByZero(builder, input, norm), builder.type(node.inputs[0]))};
}

std::vector<ValueId> lowerMeanVarianceNorm(const Node& node, GraphBuilder& builder) {
  const std::span<const int64_t> listed = node.attributes.integers("axes");
  const ValueId axes = builder.integers(
      node.attributes.has("axes") ? Integers(listed.begin(), listed.end()) : Integers{0, 2, 3});
  const ValueId input = widened(builder, node.inputs[0]);
  const ValueId centered = builder.add("Sub", {input, builder.add("ReduceMean", {input, axes})});
  const ValueId variance =
      builder.add("ReduceMean", {builder.add("Mul", {centered, centered}), axes});
  const ValueId divisor = addWithScalar(builder, "Add", builder.add("Sqrt", {variance}),
                                        node.attributes.real("epsilon", 1e-9F));
  return {builder.cast(builder.add("Div", {centered, divisor}), builder.type(node.inputs[0]))};
}

}  // namespace

void defineRowNorms(OperatorRegistry& registry) {
  registry.add("LayerNormalization", {.inputs = {2, 3},
                                      .outputs = {1, 3},
                                      .attributes = {attr::integer("axis"), attr::real("epsilon"),
                                                     attr::integer("stash_type")},
                                      .types = layerNormTypes,
                                      .shapes = rowNormShapes,
                                      .lower = lowerRowNorm});
  registry.add("RMSNormalization", {.inputs = {2},
                                    .attributes = {attr::integer("axis"), attr::real("epsilon"),
                                                   attr::integer("stash_type")},
                                    .types = rmsNormTypes,
                                    .shapes = rowNormShapes,
                                    .lower = lowerRowNorm});
  registry.add(kRowNorm, {.inputs = {1, 4},
                          .outputs = {1, 4},
                          .types = uniformTypes<kFloatTypes>,
                          .shapes = rowNormShapes,
                          .internal = true});
  registry.add("LpNormalization", {.attributes = {attr::integer("axis"), attr::integer("p")},
                                   .types = lpNormTypes,
                                   .shapes = lpNormShapes,
                                   .lower = lowerLpNorm});
  registry.add("MeanVarianceNormalization",
               {.attributes = {attr::integers("axes"), attr::real("epsilon")},
                .types = uniformTypes<kFloatTypes>,
                .shapes = sameShape,
                .lower = lowerMeanVarianceNorm});
}

}  // namespace linnet
