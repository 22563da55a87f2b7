/// The operators of object detectors: pooling over regions, and the choice among boxes.

#include "ops/rule_checks.h"

namespace linnet {
namespace {

void roiAlignTypes(ShapeContext& context) {
  requireFloatInputs(context, {1});
  context.requireType(2, {kInt64});
  const Attributes& attributes = context.attributes();
  attributes.choice("mode", {"avg", "max"});
  attributes.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  require(attributes.integer("sampling_ratio", 0) >= 0, "sampling_ratio is negative");
}

void roiAlignShapes(ShapeContext& context) {
  const SymbolicShape& image = context.shape(0, 4);
  const Dim regions = context.shape(2, 1)[0];
  requireShape(context, 1, {regions, 4}, "rois");
  require(image[2] * image[3] != 0, "an empty image cannot be sampled");
  context.setShape(0,
                   {regions, image[1], positiveAttribute(context.attributes(), "output_height", 1),
                    positiveAttribute(context.attributes(), "output_width", 1)});
}

void maxRoiPoolTypes(ShapeContext& context) {
  requireFloatInputs(context, {1});
  const auto pooled = context.attributes().integers("pooled_shape");
  require(pooled.size() == 2 && pooled[0] > 0 && pooled[1] > 0,
          "pooled_shape must be two positive numbers");
}

void maxRoiPoolShapes(ShapeContext& context) {
  const Dim regions = context.shape(1, 2)[0];
  requireShape(context, 1, {regions, 5}, "rois");
  const auto pooled = context.attributes().integers("pooled_shape");
  context.setShape(0, {regions, context.shape(0, 4)[1], pooled[0], pooled[1]});
}

void suppressionTypes(ShapeContext& context) {
  requireFloatInputs(context, {1, 3, 4});
  if (context.hasInput(2)) {
    context.requireType(2, {kInt64});
  }
  context.setType(0, kInt64);
}

void suppressionShapes(ShapeContext& context) {
  const SymbolicShape& scores = context.shape(1, 3);
  requireShape(context, 0, {scores[0], scores[2], 4}, "boxes");
  requireOneElement(context, 2, "max_output_boxes_per_class");
  requireOneElement(context, 3, "iou_threshold");
  requireOneElement(context, 4, "score_threshold");
  context.setShape(0, {Dim::unknown(), 3});
}

}  // namespace

void defineDetectionOperators(OperatorRegistry& registry) {
  registry.add("RoiAlign",
               {.inputs = {3},
                .attributes = {attr::text("coordinate_transformation_mode"), attr::text("mode"),
                               attr::integer("output_height"), attr::integer("output_width"),
                               attr::integer("sampling_ratio"), attr::real("spatial_scale")},
                .types = roiAlignTypes,
                .shapes = roiAlignShapes});
  registry.add("MaxRoiPool",
               {.inputs = {2},
                .attributes = {attr::integers("pooled_shape"), attr::real("spatial_scale")},
                .types = maxRoiPoolTypes,
                .shapes = maxRoiPoolShapes});
  registry.add("NonMaxSuppression", {.inputs = {2, 5},
                                     .attributes = {attr::flag("center_point_box")},
                                     .types = suppressionTypes,
                                     .shapes = suppressionShapes,
                                     .dataDependentShape = true});
}

}  // namespace linnet
