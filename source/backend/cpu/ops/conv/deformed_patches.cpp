/// DeformConv runs as a pointwise Conv over the samples that each output pixel takes.
#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/vision/point_sample.h"
#include "ops/conv/convolution.h"
#include "ops/conv/window.h"
#include "ops/lowering_steps.h"

namespace linnet::cpu {
namespace {

/// Has DeformConv's inputs, and gives those samples as [N, channels * taps, ...].
constexpr std::string_view kDeformedPatches = "DeformedPatches";

void deformedPatchShapes(ShapeContext& context) {
  SymbolicShape shape = deformConvOutputShape(context);
  shape[1] = context.shape(0)[1] * elementCount(context.shape(1), 2, shape.size());
  context.setShape(0, shape);
}

std::vector<ValueId> lowerDeformConv(const Node& node, GraphBuilder& builder) {
  const int rank = knownRank(builder, {node.inputs[1], node.inputs[0]});
  require(rank >= 3, "the input has ", rank, " dimensions; expected at least 3");
  Integers pointwise(rank, 1);
  pointwise[0] = 0;
  pointwise[1] = -1;
  const ValueId patches = builder.add(kDeformedPatches, node.inputs, node.attributes);
  const ValueId weights = builder.add("Reshape", {node.inputs[1], builder.integers(pointwise)});
  return {
      builder.add("Conv", {patches, weights, node.input(3)}, chosenAttributes(node, {"group"}))};
}

Task planDeformedPatches(Context& context) {
  const Dims& image = context.input(0).dims;
  const int rank = image.size();
  const Dims kernel = context.input(1).dims.slice(2, rank);
  const Dims outputSizes = context.output(0).dims.slice(2, rank);
  const WindowAxes axes =
      Window(context.attributes(), rank - 2).resolve(image.slice(2, rank), kernel);
  const int64_t groups = context.attributes().integer("offset_group", 1);
  const int64_t channels = image[1] / groups;
  const int64_t pixels = elementCount(image, 2, rank);
  const int64_t taps = elementCount(kernel);
  const int64_t points = elementCount(outputSizes);

  // An item is one tap of one group of one image, as in the mask.
  const Loop loop{
      .count = image[0] * groups * taps,
      .flopsPerItem = 64 * static_cast<double>(points) * static_cast<double>(channels + 4)};
  return [=](const RunContext& run) {
    const auto* mask = run.input<float>(4);
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      for (int64_t item = begin; item < end; ++item) {
        const Dims tap = unflatten(item % taps, kernel);
        const int64_t firstPlane = item / taps * channels;
        const float* shifts = run.input<float>(2) + item * axes.size() * points;
        float* output = run.output<float>(0) + item % taps * points;
        Dims position(axes.size(), 0);
        for (int64_t point = 0; point < points; ++point, advance(position, outputSizes)) {
          PointSample sample;
          for (int index = 0; index < axes.size(); ++index) {
            const WindowAxis& axis = axes[index];
            const auto usual =
                static_cast<float>(axis.start(position[index]) + tap[index] * axis.dilation);
            sample.addAxis(AxisSample::linear(usual + shifts[index * points + point], axis.input),
                           axis.input);
          }
          const float factor = mask != nullptr ? mask[item * points + point] : 1;
          for (int64_t plane = firstPlane; plane < firstPlane + channels; ++plane) {
            output[plane * taps * points + point] =
                factor * sample.of(run.input<float>(0) + plane * pixels);
          }
        }
      }
    });
  };
}

}  // namespace

void addDeformedPatches(CreatorRegistry& registry) {
  registry.lower("DeformConv", lowerDeformConv);
  registry.define(kDeformedPatches, {.inputs = {3, 5}, .shapes = deformedPatchShapes});
  registry.add(kDeformedPatches, {.plan = planDeformedPatches, .types = {kFloat32}});
}

}  // namespace linnet::cpu
