#include "ops/movement/random.h"

#include <vector>

#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void setDrawnType(ShapeContext& context, DataType fallback, TypeSet allowed) {
  const DataType type = context.attributes().type("dtype", fallback);
  require(allowed.contains(type), "the output would be ", type, "; expected ", allowed);
  context.setType(0, type);
}

void randomTypes(ShapeContext& context) {
  setDrawnType(context, context.hasInput(0) ? context.type(0) : kFloat32, kFloatTypes);
}

void randomShapes(ShapeContext& context) {
  context.setShape(0, context.hasInput(0)
                          ? context.shape(0)
                          : toSymbolic(Dims(context.attributes().integers("shape"))));
}

void multinomialTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  setDrawnType(context, kInt32, kIndexTypes);
}

void multinomialShapes(ShapeContext& context) {
  const SymbolicShape& logits = context.shape(0, 2);
  require(logits[1] != 0, "there are no classes to choose from");
  context.setShape(0, {logits[0], context.attributes().integer("sample_size", 1)});
}

void bernoulliTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  setDrawnType(context, context.type(0), kPlainTypes);
}

/// For each element of the node's first input, whether a draw from [0, 1) is below `chance`.
ValueId addCoinFlips(const Node& node, GraphBuilder& builder, ValueId chance) {
  Attributes attributes = chosenAttributes(node, {"seed"});
  attributes.set("dtype", static_cast<int64_t>(kFloat32));
  const ValueId draws = builder.add("RandomUniformLike", {node.inputs[0]}, attributes);
  return builder.add("Less", {draws, builder.cast(chance, kFloat32)});
}

std::vector<ValueId> lowerBernoulli(const Node& node, GraphBuilder& builder) {
  return {builder.cast(addCoinFlips(node, builder, node.inputs[0]), builder.type(node.outputs[0]))};
}

void dropoutTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  if (context.hasInput(1)) {
    context.requireType(1, kFloatTypes);
  }
  if (context.hasInput(2)) {
    context.requireType(2, {kBool});
  }
  context.setType(1, kBool);
}

void dropoutShapes(ShapeContext& context) {
  requireOneElement(context, 1);
  requireOneElement(context, 2);
  context.setShape(0, context.shape(0));
  context.setShape(1, context.shape(0));
}

std::vector<ValueId> lowerDropout(const Node& node, GraphBuilder& builder) {
  const ValueId input = node.inputs[0];
  std::vector<ValueId> outputs;
  if (isInferenceDropout(node, builder.graph())) {
    outputs = {input, filledLike(builder, input, kBool, 1)};
  } else {
    const auto asScalar = [&](ValueId id) {
      return builder.cast(builder.add("Reshape", {id, builder.integers({})}), kFloat32);
    };
    const ValueId ratio =
        node.input(1) != kNoValue ? asScalar(node.inputs[1]) : builder.scalar(kFloat32, 0.5);
    const ValueId dropped = builder.add("Mul", {ratio, asScalar(node.inputs[2])});
    const ValueId kept = builder.add("Sub", {builder.scalar(kFloat32, 1), dropped});
    const ValueId mask = addCoinFlips(node, builder, kept);
    const ValueId scales = builder.add("Div", {builder.cast(mask, kFloat32), kept});
    outputs = {builder.add("Mul", {input, builder.cast(scales, builder.type(input))}), mask};
  }
  outputs.resize(node.outputs.size());
  return outputs;
}

}  // namespace

bool isInferenceDropout(const Node& node, const Graph& graph) {
  const Constant* training = graph.constant(node.input(2));
  return node.input(2) == kNoValue ||
         (training != nullptr && training->count() == 1 && training->integer(0) == 0);
}

void defineRandomOperators(OperatorRegistry& registry) {
  const auto addDistribution = [&](std::string_view op, const char* first, const char* second) {
    OperatorDefinition definition{.attributes = {attr::integer("dtype"), attr::real("seed"),
                                                 attr::real(first), attr::real(second)},
                                  .types = randomTypes,
                                  .shapes = randomShapes,
                                  .random = true};
    registry.add(concat(op, "Like"), definition);
    definition.inputs = {0};
    definition.attributes.push_back(attr::integers("shape"));
    registry.add(op, definition);
  };
  addDistribution("RandomNormal", "mean", "scale");
  addDistribution("RandomUniform", "low", "high");
  registry.add("Multinomial", {.attributes = {attr::integer("dtype"), attr::integer("sample_size"),
                                              attr::real("seed")},
                               .types = multinomialTypes,
                               .shapes = multinomialShapes,
                               .random = true});
  registry.add("Bernoulli", {.attributes = {attr::integer("dtype"), attr::real("seed")},
                             .types = bernoulliTypes,
                             .shapes = randomShapes,
                             .lower = lowerBernoulli,
                             .random = true});
  registry.add("Dropout", {.inputs = {1, 3},
                           .outputs = {1, 2},
                           .attributes = {attr::integer("seed")},
                           .types = dropoutTypes,
                           .shapes = dropoutShapes,
                           .lower = lowerDropout,
                           .random = true});
}

}  // namespace linnet
