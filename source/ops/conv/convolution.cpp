#include "ops/conv/convolution.h"

#include "ops/lowering_steps.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"
#include "ops/vision/grid_sample.h"

namespace linnet {
namespace {

constexpr int kConvBias = 2;

/// The weights fix the rank even where the input's is unknown.
SymbolicShape convInputShape(const ShapeContext& context) {
  return context.facts(0).shape.value_or(unknownShape(context.shape(1).size()));
}

void convShapes(ShapeContext& context) {
  if (!context.facts(1).shape) {
    return;
  }
  const SymbolicShape input = convInputShape(context);
  requirePixels(input);
  const SymbolicShape output =
      convOutputShape(channelsLastShape(input), context.shape(1), context.attributes());
  if (context.hasInput(kConvBias) && context.facts(kConvBias).shape) {
    unify(context.shape(kConvBias, 1)[0], output.back(), "the bias and the output channels");
  }
  context.setShape(0, channelsFirstShape(output));
}

void deformConvTypes(ShapeContext& context) {
  requireFloatInputs(context, {1, 2, 3, 4});
  positiveAttribute(context.attributes(), "group", 1);
}

void deformConvShapes(ShapeContext& context) {
  context.setShape(0, deformConvOutputShape(context));
}

}  // namespace

SymbolicShape convOutputShape(const SymbolicShape& input, const SymbolicShape& weights,
                              const Attributes& attributes) {
  require(input.size() >= 3 && weights.size() == input.size(), "the input has ", input.size(),
          " dimensions and the weights ", weights.size(), "; expected the same, and at least 3");
  const int64_t groups = attributes.integer("group", 1);
  require(!provablyDiffer(input.back(), weights[1] * groups), "the input has ", input.back(),
          " channels, but the weights expect ", weights[1] * groups);
  require(!weights[0].known() || weights[0].value() % groups == 0, weights[0],
          " output channels cannot make ", groups, " groups");

  const int rank = input.size() - 2;
  const std::span<const int64_t> declared = attributes.integers("kernel_shape");
  require(declared.empty() || std::ssize(declared) == rank, "kernel_shape has ", declared.size(),
          " entries; expected ", rank);
  const Window window(attributes, rank);
  SymbolicShape output = input;
  for (int axis = 0; axis < rank; ++axis) {
    const Dim kernel =
        declared.empty() ? weights[axis + 2]
                         : unify(weights[axis + 2], declared[axis], "the weights and kernel_shape");
    output[axis + 1] = window.outputSize(axis, input[axis + 1], kernel);
  }
  output.back() = weights[0];
  return output;
}

void convTypes(ShapeContext& context) {
  // Integer convolutions are lowered to int32.
  context.requireType(0, kFloatTypes | TypeSet{kInt32});
  for (int input = 1; input < context.inputCount(); ++input) {
    context.requireSameType(input, 0);
  }
  require(context.attributes().integer("group", 1) >= 1, "group must be positive");
}

SymbolicShape deformConvOutputShape(const ShapeContext& context) {
  const SymbolicShape& input = context.shape(0);
  const SymbolicShape& weights = context.shape(1);
  const SymbolicShape output =
      channelsFirstShape(convOutputShape(channelsLastShape(input), weights, context.attributes()));
  const int axes = input.size() - 2;
  requireSupported(axes <= kMostSampledAxes, "the input has ", axes, " spatial axes; the limit is ",
                   kMostSampledAxes);
  const int64_t groups = positiveAttribute(context.attributes(), "offset_group", 1);
  divideEvenly(input[1], groups, "the number of input channels");
  SymbolicShape perPixel = output;
  perPixel[1] = elementCount(weights, 2, weights.size()) * groups;
  requireShape(context, 4, perPixel, "mask");
  perPixel[1] = perPixel[1] * axes;
  requireShape(context, 2, perPixel, "offset");
  return output;
}

void defineConvolutions(OperatorRegistry& registry) {
  registry.add("Conv", {.inputs = {2, 3},
                        .attributes = windowAttributes({attr::integer("group")}),
                        .types = convTypes,
                        .shapes = convShapes,
                        .acceptsUnknownRank = true});
  registry.add("DeformConv",
               {.inputs = {3, 5},
                .attributes = {attr::integers("dilations"), attr::integer("group"),
                               attr::integers("kernel_shape"), attr::integer("offset_group"),
                               attr::integers("pads"), attr::integers("strides")},
                .types = deformConvTypes,
                .shapes = deformConvShapes});
}

}  // namespace linnet
