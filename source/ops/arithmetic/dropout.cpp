#include "ops/arithmetic/elementwise_rules.h"
#include "ops/arithmetic/lowering_steps.h"
#include "ops/movement/integer_lists.h"

namespace linnet {
namespace {

enum DropoutInput : uint8_t { kDropoutData, kDropoutRatio, kDropoutTraining };

void dropoutTypes(ShapeContext& context) {
  context.requireType(kDropoutData, kFloatTypes);
  if (context.hasInput(kDropoutRatio)) {
    context.requireType(kDropoutRatio, kFloatTypes);
  }
  if (context.hasInput(kDropoutTraining)) {
    context.requireType(kDropoutTraining, kBoolType);
  }
  context.setType(1, kBool);
}

void dropoutShapes(ShapeContext& context) {
  requireOneElement(context, kDropoutRatio);
  requireOneElement(context, kDropoutTraining);
  sameShape(context);
  context.setShape(1, context.shape(kDropoutData));
}

bool mayTrain(const Node& node, const Graph& graph) {
  const ValueId training = node.input(kDropoutTraining);
  const Constant* flag = graph.constant(training);
  return training != kNoValue && (flag == nullptr || flag->count() != 1 || flag->integer(0) != 0);
}

/// The output and the mask. Outside training the ratio is 0, which keeps everything.
std::vector<ValueId> addRandomDropout(const Node& node, GraphBuilder& builder) {
  const ValueId data = widened(builder, node.inputs[kDropoutData]);
  const DataType type = builder.type(data);
  const ValueId given = node.inputs[kDropoutRatio] != kNoValue
                            ? builder.cast(node.inputs[kDropoutRatio], type)
                            : builder.scalar(type, 0.5);
  const ValueId chosen =
      builder.add("Where", {node.inputs[kDropoutTraining], given, builder.scalar(type, 0)});
  const ValueId ratio = builder.add("Reshape", {chosen, builder.integers({})});
  Attributes seed;
  if (node.attributes.has("seed")) {
    seed.set("seed", static_cast<float>(node.attributes.integer("seed")));
  }
  const ValueId mask =
      builder.add("GreaterOrEqual", {builder.add("RandomUniformLike", {data}, seed), ratio});
  const ValueId kept = builder.add("Mul", {data, builder.cast(mask, type)});
  const ValueId scaled =
      builder.add("Div", {kept, builder.add("Sub", {builder.scalar(type, 1), ratio})});
  return {builder.cast(scaled, builder.type(node.inputs[kDropoutData])), mask};
}

std::vector<ValueId> lowerDropout(const Node& node, GraphBuilder& builder) {
  const ValueId data = node.inputs[kDropoutData];
  std::vector<ValueId> outputs{data, kNoValue};
  if (mayTrain(node, builder.graph())) {
    outputs = addRandomDropout(node, builder);
  } else if (node.output(1) != kNoValue) {
    outputs[1] = filledLike(builder, data, kBool, 1);
  }
  outputs.resize(node.outputs.size());
  return outputs;
}

}  // namespace

void defineDropout(OperatorRegistry& registry) {
  registry.add("Dropout", {.inputs = {1, 3},
                           .outputs = {1, 2},
                           .types = dropoutTypes,
                           .shapes = dropoutShapes,
                           .lower = lowerDropout,
                           .random = true});
}

}  // namespace linnet
