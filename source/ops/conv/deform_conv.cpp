#include "ops/conv/convolution.h"
#include "ops/lowering_steps.h"
#include "ops/rule_checks.h"
#include "ops/vision/grid_sample.h"

namespace linnet {
namespace {

void deformConvTypes(ShapeContext& context) {
  requireFloatInputs(context, {1, 2, 3, 4});
  positiveAttribute(context.attributes(), "group", 1);
}

void deformConvShapes(ShapeContext& context) {
  context.setShape(0, deformConvOutputShape(context));
}

}  // namespace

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

void defineDeformConv(OperatorRegistry& registry) {
  registry.add("DeformConv",
               {.inputs = {3, 5},
                .attributes = {attr::integers("dilations"), attr::integer("group"),
                               attr::integers("kernel_shape"), attr::integer("offset_group"),
                               attr::integers("pads"), attr::integers("strides")},
                .types = deformConvTypes,
                .shapes = deformConvShapes});
}

}  // namespace linnet
