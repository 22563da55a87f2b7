#include "ops/vision/grid_sample.h"

#include <array>

#include "ops/rule_checks.h"

namespace linnet {
namespace {

void gridSampleTypes(ShapeContext& context) {
  [[maybe_unused]] const GridSampleOptions checked(context.attributes());
  context.requireType(0, kFloatTypes);
  context.requireType(1, kFloatTypes);
}

void gridSampleShapes(ShapeContext& context) {
  const SymbolicShape& image = context.shape(0);
  const int axes = image.size() - 2;
  requireSupported(axes >= 1 && axes <= kMostSampledAxes, "the input has ", image.size(),
                   " dimensions; expected 3 to ", kMostSampledAxes + 2);
  const SymbolicShape& grid = context.shape(1, image.size());
  unify(grid.back(), axes, "the grid's last size and the number of spatial axes");
  SymbolicShape output{unify(image[0], grid[0], "the batch sizes"), image[1]};
  output.append(grid.slice(1, axes + 1));
  require(elementCount(image, 2, image.size()) != 0 || !provablyDiffer(elementCount(output), 0),
          "an empty image cannot be sampled");
  context.setShape(0, output);
}

void affineGridTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
  context.requireType(1, kIndexTypes);
}

void affineGridShapes(ShapeContext& context) {
  const Dim length = context.shape(1, 1)[0];
  if (!length.known()) {
    return;
  }
  require(length == 4 || length == 5, "size has ", length, " elements; expected 4 or 5");
  const SymbolicShape size = context.elements(1).value();
  const int axes = size.size() - 2;
  requireShape(context, 0, {size[0], axes, axes + 1}, "theta");
  SymbolicShape output = size;
  output.erase(1);
  output.pushBack(axes);
  context.setShape(0, output);
}

}  // namespace

GridSampleOptions::GridSampleOptions(const Attributes& attributes)
    // The last two names are those of opset 16.
    : mode(std::array{Mode::kLinear, Mode::kNearest, Mode::kCubic, Mode::kLinear,
                      Mode::kCubic}[attributes.choice(
          "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})]),
      padding(static_cast<Padding>(
          attributes.choice("padding_mode", {"zeros", "border", "reflection"}))),
      alignCorners(attributes.flag("align_corners")) {}

void defineGridOperators(OperatorRegistry& registry) {
  registry.add("GridSample", {.inputs = {2},
                              .attributes = {attr::flag("align_corners"), attr::text("mode"),
                                             attr::text("padding_mode")},
                              .types = gridSampleTypes,
                              .shapes = gridSampleShapes});
  registry.add("AffineGrid", {.inputs = {2},
                              .attributes = {attr::flag("align_corners")},
                              .types = affineGridTypes,
                              .shapes = affineGridShapes,
                              .shapeInputs = {1}});
}

}  // namespace linnet
