// The norms whose input has its channels on axis 1.
#include "ops/lowering_steps.h"
#include "ops/reduce/reduce.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

enum BatchNormInput : uint8_t { kBatchInput, kBatchScale, kBatchBias, kBatchMean, kBatchVariance };

/// Checks that every input after the first has a value for each channel, and returns their number.
Dim checkChannelLists(const ShapeContext& context, int leastRank) {
  const SymbolicShape& input = context.shape(0);
  require(input.size() >= leastRank, "the input has ", input.size(),
          " dimensions; expected at least ", leastRank);
  Dim channels = input.size() > 1 ? input[1] : 1;
  for (int index = 1; index < context.inputCount(); ++index) {
    channels = unify(channels, context.shape(index, 1)[0], "the numbers of channels");
  }
  return channels;
}

void batchNormTypes(ShapeContext& context) {
  for (int index = 0; index < context.inputCount(); ++index) {
    context.requireType(index, kFloatTypes);
  }
  require(
      context.attributes().flag("training_mode") || !(context.hasOutput(1) || context.hasOutput(2)),
      "running statistics are outputs only in training mode");
  context.setType(1, context.type(kBatchMean));
  context.setType(2, context.type(kBatchVariance));
}

void batchNormShapes(ShapeContext& context) {
  const Dim channels = checkChannelLists(context, 1);
  sameShape(context);
  context.setShape(1, {channels});
  context.setShape(2, {channels});
}

/// A Mul and an Add. With constant statistics their operands fold, and both can then merge into a
/// convolution.
std::vector<ValueId> lowerBatchNorm(const Node& node, GraphBuilder& builder) {
  const ValueId input = widened(builder, node.inputs[kBatchInput]);
  const auto list = [&](int index) {
    return builder.cast(node.inputs[index], builder.type(input));
  };
  const auto alongChannels = [&](ValueId values) {
    return builder.graph().rank(input).value_or(3) <= 2
               ? values
               : builder.add("Unsqueeze", {values, axesFrom(builder, input, 1, 1)});
  };
  ValueId mean = list(kBatchMean);
  ValueId variance = list(kBatchVariance);
  std::vector<ValueId> outputs(3, kNoValue);
  if (node.attributes.flag("training_mode")) {
    const ValueId axes = builder.add("Concat", {builder.integers({0}), axesFrom(builder, input, 2)},
                                     {{"axis", int64_t{0}}});
    const auto average = [&](ValueId values) {
      return builder.add("ReduceMean", {values, axes}, {{"keepdims", int64_t{0}}});
    };
    const auto updated = [&](int index, ValueId current) {
      const double momentum = node.attributes.real("momentum", 0.9f);
      const ValueId blend =
          builder.add("Add", {addWithScalar(builder, "Mul", list(index), momentum),
                              addWithScalar(builder, "Mul", current, 1 - momentum)});
      return builder.cast(blend, builder.type(node.inputs[index]));
    };
    mean = average(input);
    const ValueId centered = builder.add("Sub", {input, alongChannels(mean)});
    variance = average(builder.add("Mul", {centered, centered}));
    outputs[1] = updated(kBatchMean, mean);
    outputs[2] = updated(kBatchVariance, variance);
  }
  const float epsilon = node.attributes.real("epsilon", kDefaultNormEpsilon);
  const ValueId deviation = builder.add("Sqrt", {addWithScalar(builder, "Add", variance, epsilon)});
  const ValueId factor = builder.add("Div", {list(kBatchScale), deviation});
  const ValueId shift = builder.add("Sub", {list(kBatchBias), builder.add("Mul", {mean, factor})});
  const ValueId scaled = builder.add("Mul", {input, alongChannels(factor)});
  outputs[0] = builder.cast(builder.add("Add", {scaled, alongChannels(shift)}),
                            builder.type(node.inputs[kBatchInput]));
  outputs.resize(node.outputs.size());
  return outputs;
}

void channelNormShapes(ShapeContext& context) {
  checkChannelLists(context, 2);
  sameShape(context);
}

void groupNormShapes(ShapeContext& context) {
  checkWorkingType(context.attributes(), "stash_type");
  const Dim channels = checkChannelLists(context, 2);
  const int64_t groups = context.attributes().integer("num_groups");
  require(groups > 0 && (!channels.known() || channels.value() % groups == 0), "num_groups is ",
          groups, "; expected a divisor of the ", channels, " channels");
  sameShape(context);
}

void responseNormTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  const int64_t size = context.attributes().integer("size");
  require(size > 0, "size is ", size, "; expected at least 1");
}

/// The mean of squares over neighbouring channels is a pool, with the pixels as its channels.
std::vector<ValueId> lowerResponseNorm(const Node& node, GraphBuilder& builder) {
  const int64_t size = node.attributes.integer("size");
  const ValueId input = widened(builder, node.inputs[0]);
  const ValueId pixels =
      builder.add("ReduceProd", {builder.add("Shape", {input}, {{"start", int64_t{2}}})});
  const ValueId flatShape =
      builder.add("Concat", {builder.add("Shape", {input}, {{"end", int64_t{2}}}), pixels},
                  {{"axis", int64_t{0}}});
  const Attributes allowZero{{"allowzero", int64_t{1}}};
  const ValueId squares =
      builder.add("Reshape", {builder.add("Mul", {input, input}), flatShape}, allowZero);
  const ValueId pooled = builder.add("AveragePool", {builder.transpose(squares, {0, 2, 1})},
                                     {{"count_include_pad", int64_t{1}},
                                      {"kernel_shape", Integers{size}},
                                      {"pads", Integers{(size - 1) / 2, size / 2}}});
  const ValueId means = builder.add(
      "Reshape", {builder.transpose(pooled, {0, 2, 1}), builder.add("Shape", {input})}, allowZero);
  const ValueId scaled = addWithScalar(builder, "Mul", means, node.attributes.real("alpha", 1e-4f));
  const ValueId base = addWithScalar(builder, "Add", scaled, node.attributes.real("bias", 1));
  // The usual exponent splits into two powers that have fast kernels.
  constexpr float kUsualExponent = 0.75f;
  const float exponent = node.attributes.real("beta", kUsualExponent);
  const ValueId divisor = exponent == kUsualExponent
                              ? addWithScalar(builder, "Pow", builder.add("Sqrt", {base}), 1.5)
                              : addWithScalar(builder, "Pow", base, exponent);
  return {builder.cast(builder.add("Div", {input, divisor}), builder.type(node.inputs[0]))};
}

}  // namespace

void defineChannelNorms(OperatorRegistry& registry) {
  registry.add("BatchNormalization", {.inputs = {5},
                                      .outputs = {1, 3},
                                      .attributes = {attr::real("epsilon"), attr::real("momentum"),
                                                     attr::flag("training_mode")},
                                      .types = batchNormTypes,
                                      .shapes = batchNormShapes,
                                      .lower = lowerBatchNorm});
  registry.add("InstanceNormalization", {.inputs = {3},
                                         .attributes = {attr::real("epsilon")},
                                         .types = uniformTypes<kFloatTypes>,
                                         .shapes = channelNormShapes});
  registry.add("GroupNormalization",
               {.inputs = {3},
                .attributes = {attr::real("epsilon"), attr::integer("num_groups"),
                               attr::integer("stash_type")},
                .types = uniformTypes<kFloatTypes>,
                .shapes = groupNormShapes});
  registry.add("LRN", {.attributes = {attr::real("alpha"), attr::real("beta"), attr::real("bias"),
                                      attr::integer("size")},
                       .types = responseNormTypes,
                       .shapes = channelNormShapes,
                       .lower = lowerResponseNorm});
}

}  // namespace linnet
