/// DeformConv lowers to a pointwise Conv over DeformedPatches, an internal operator of the same
/// inputs that gives the samples of each output pixel, as [N, channels * taps, ...].

#include "ops/conv/linear_operators.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"
#include "ops/vision/grid_operators.h"

namespace linnet {
namespace {

void deformConvTypes(ShapeContext& context) {
  requireFloatInputs(context, {1, 2, 3, 4});
  positiveAttribute(context.attributes(), "group", 1);
}

SymbolicShape deformedShape(const ShapeContext& context) {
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

void deformConvShapes(ShapeContext& context) {
  context.setShape(0, deformedShape(context));
}

void deformedPatchShapes(ShapeContext& context) {
  SymbolicShape shape = deformedShape(context);
  shape[1] = context.shape(0)[1] * elementCount(context.shape(1), 2, shape.size());
  context.setShape(0, shape);
}

std::vector<ValueId> lowerDeformConv(const Node& node, GraphBuilder& builder) {
  const int rank = knownRank(builder, {node.inputs[1], node.inputs[0]});
  require(rank >= 3, "the input has ", rank, " dimensions; expected at least 3");
  Integers pointwise(rank, 1);
  pointwise[0] = 0;
  pointwise[1] = -1;
  const ValueId patches = builder.add("DeformedPatches", node.inputs, node.attributes);
  const ValueId weights = builder.add("Reshape", {node.inputs[1], builder.integers(pointwise)});
  return {
      builder.add("Conv", {patches, weights, node.input(3)}, chosenAttributes(node, {"group"}))};
}

}  // namespace

void defineDeformConv(OperatorRegistry& registry) {
  registry.add("DeformConv",
               {.inputs = {3, 5},
                .attributes = {attr::integers("dilations"), attr::integer("group"),
                               attr::integers("kernel_shape"), attr::integer("offset_group"),
                               attr::integers("pads"), attr::integers("strides")},
                .types = deformConvTypes,
                .shapes = deformConvShapes,
                .lower = lowerDeformConv});
  registry.add("DeformedPatches", {.inputs = {3, 5},
                                   .types = deformConvTypes,
                                   .shapes = deformedPatchShapes,
                                   .internal = true});
}

}  // namespace linnet
