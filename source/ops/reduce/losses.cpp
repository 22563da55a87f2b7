#include "ops/lowering_steps.h"

namespace linnet {
namespace {

enum LossInput : uint8_t { kLossScores, kLossLabels, kLossWeights };
enum class LossReduction : uint8_t { kMean, kSum, kNone };

LossReduction lossReduction(const Attributes& attributes) {
  return static_cast<LossReduction>(attributes.choice("reduction", {"mean", "sum", "none"}));
}

void lossTypes(ShapeContext& context) {
  context.requireType(kLossScores, kFloatTypes);
  context.requireType(kLossLabels, kIndexTypes);
  context.requireSameType(kLossWeights, kLossScores);
  lossReduction(context.attributes());
}

void lossShapes(ShapeContext& context) {
  const SymbolicShape& scores = context.shape(kLossScores);
  require(scores.size() >= 2, "the scores have ", scores.size(),
          " dimensions; expected at least 2");
  SymbolicShape samples = context.shape(kLossLabels, scores.size() - 1);
  for (int axis = 0; axis < samples.size(); ++axis) {
    samples[axis] = unify(samples[axis], scores[axis == 0 ? 0 : axis + 1],
                          "the sizes of the labels and the scores");
  }
  if (context.hasInput(kLossWeights)) {
    unify(context.shape(kLossWeights, 1)[0], scores[1], "the numbers of weights and classes");
  }
  context.setShape(
      0, lossReduction(context.attributes()) == LossReduction::kNone ? samples : SymbolicShape());
  context.setShape(1, scores);
}

ValueId addLikelihoodLoss(const Node& node, GraphBuilder& builder, ValueId logProbabilities) {
  const DataType type = builder.type(logProbabilities);
  ValueId labels = builder.cast(node.inputs[kLossLabels], kInt64);
  ValueId ignored = kNoValue;
  if (node.attributes.has("ignore_index")) {
    ignored =
        builder.add("Equal", {labels, builder.integers({node.attributes.integer("ignore_index")})});
  }
  const auto unlessIgnored = [&](ValueId values) {
    return ignored == kNoValue
               ? values
               : builder.add("Where", {ignored, builder.scalar(builder.type(values), 0), values});
  };
  labels = unlessIgnored(labels);
  const ValueId classAxis = builder.integers({1});
  const ValueId labelled = builder.add(
      "GatherElements", {logProbabilities, builder.add("Unsqueeze", {labels, classAxis})},
      {{"axis", int64_t{1}}});
  ValueId loss = unlessIgnored(builder.add("Neg", {builder.add("Squeeze", {labelled, classAxis})}));

  ValueId weights = kNoValue;  // Then all are 1.
  if (node.input(kLossWeights) != kNoValue) {
    weights = unlessIgnored(
        builder.add("Gather", {builder.cast(node.inputs[kLossWeights], type), labels}));
    loss = builder.add("Mul", {loss, weights});
  } else if (ignored != kNoValue) {
    weights = builder.cast(builder.add("Not", {ignored}), type);
  }

  const auto reduced = [&](const char* op, ValueId values) {
    return builder.add(op, {values}, {{"keepdims", int64_t{0}}});
  };
  const LossReduction reduction = lossReduction(node.attributes);
  if (reduction == LossReduction::kSum) {
    loss = reduced("ReduceSum", loss);
  } else if (reduction == LossReduction::kMean && weights == kNoValue) {
    loss = reduced("ReduceMean", loss);
  } else if (reduction == LossReduction::kMean) {
    loss = builder.add("Div", {reduced("ReduceSum", loss), reduced("ReduceSum", weights)});
  }
  return builder.cast(loss, builder.type(node.inputs[kLossScores]));
}

std::vector<ValueId> lowerLikelihoodLoss(const Node& node, GraphBuilder& builder) {
  return {addLikelihoodLoss(node, builder, widened(builder, node.inputs[kLossScores]))};
}

std::vector<ValueId> lowerCrossEntropyLoss(const Node& node, GraphBuilder& builder) {
  const ValueId scores = node.inputs[kLossScores];
  const ValueId logProbabilities =
      builder.add("LogSoftmax", {widened(builder, scores)}, {{"axis", int64_t{1}}});
  std::vector<ValueId> outputs{addLikelihoodLoss(node, builder, logProbabilities),
                               builder.cast(logProbabilities, builder.type(scores))};
  outputs.resize(node.outputs.size());
  return outputs;
}

}  // namespace

void defineLosses(OperatorRegistry& registry) {
  registry.add("NegativeLogLikelihoodLoss",
               {.inputs = {2, 3},
                .attributes = {attr::integer("ignore_index"), attr::text("reduction")},
                .types = lossTypes,
                .shapes = lossShapes,
                .lower = lowerLikelihoodLoss});
  registry.add("SoftmaxCrossEntropyLoss",
               {.inputs = {2, 3},
                .outputs = {1, 2},
                .attributes = {attr::integer("ignore_index"), attr::text("reduction")},
                .types = lossTypes,
                .shapes = lossShapes,
                .lower = lowerCrossEntropyLoss});
}

}  // namespace linnet
