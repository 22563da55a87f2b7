#include <iterator>
#include <string>

#include "formats/onnx/upgrade_steps.h"
#include "ops/vision/resize.h"

namespace linnet::onnx {
namespace {

constexpr const char* kCoordinateMode = "coordinate_transformation_mode";

/// "bilinear" and "bicubic" lost their prefix when the operators took on other ranks.
std::string modeWithoutRank(const Node& node, std::string_view fallback) {
  const std::string_view mode = node.attributes.text("mode", fallback);
  return std::string(mode == "bilinear" || mode == "bicubic" ? mode.substr(2) : mode);
}

Attributes asymmetricResize(const std::string& mode, const std::string& rounding) {
  return {{"mode", mode},
          {kCoordinateMode, std::string("asymmetric")},
          {"nearest_mode", rounding},
          {std::string(kSizeArithmetic), std::string("exact")}};
}

struct ScaleDirections {
  bool mayShrink = false;
  bool mayGrow = false;
};

ScaleDirections directionsOf(const Constant* scales) {
  if (scales == nullptr || scales->count() > static_cast<int64_t>(kMaxRank)) {
    return {true, true};
  }
  ScaleDirections directions;
  for (int64_t axis = 0; axis < scales->count(); ++axis) {
    directions.mayShrink |= scales->real(axis) < 1;
    directions.mayGrow |= scales->real(axis) > 1;
  }
  return directions;
}

}  // namespace

void upgradeUpsample(const OldNode& old) {
  const Attributes& attributes = old.node.attributes;
  if (old.node.input(1) != kNoValue) {
    old.requireForm(2, {attr::text("mode")});
  } else {
    if (old.opset < 7 && !attributes.has("scales")) {
      old.requireForm(1,
                      {attr::real("height_scale"), attr::text("mode"), attr::real("width_scale")});
    } else {
      old.requireForm(1, {attr::text("mode"), attr::reals("scales")});
    }
    const std::span<const float> listed = attributes.reals("scales");
    const Reals scales =
        attributes.has("height_scale")
            ? Reals{1, 1, attributes.real("height_scale", 1), attributes.real("width_scale", 1)}
            : Reals(listed.begin(), listed.end());
    old.setInput(1, old.graph.addConstant(Constant::of({std::ssize(scales)}, scales)));
  }
  old.become("Resize", {old.input(0), kNoValue, old.input(1)},
             asymmetricResize(modeWithoutRank(old.node, "nearest"), "floor"));
}

/// The nearest pixel was found by rounding down on an axis that grows and up on one that shrinks.
/// Where there may be both, each kind of axis has a Resize of its own.
void upgradeResize10(const OldNode& old) {
  old.requireForm(2, {attr::text("mode")});
  const std::string mode = modeWithoutRank(old.node, "nearest");
  ValueId data = old.input(0);
  ValueId scales = old.input(1);
  const ScaleDirections directions = directionsOf(old.graph.graph().constant(scales));
  if (mode == "nearest" && directions.mayShrink && directions.mayGrow) {
    const ValueId one = old.graph.addConstant(Constant::scalar(kFloat32, 1));
    data = old.add("Resize", {data, kNoValue, old.add("Min", {scales, one})},
                   asymmetricResize(mode, "ceil"));
    scales = old.add("Max", {scales, one});
  }
  old.become("Resize", {data, kNoValue, scales},
             asymmetricResize(mode, directions.mayGrow ? "floor" : "ceil"));
}

/// Both of these habits of opset 11 outlived it in exporters.
void upgradeResize11(const OldNode& old) {
  // An empty tensor stood for an absent input.
  for (size_t position = 1; position < old.node.inputs.size(); ++position) {
    const Constant* constant = old.graph.graph().constant(old.node.inputs[position]);
    if (constant != nullptr && constant->count() == 0) {
      old.node.inputs[position] = kNoValue;
    }
  }
  // This mode's coordinates are half_pixel's plus one half, which another rounding makes up for.
  Attributes& attributes = old.node.attributes;
  if (attributes.text(kCoordinateMode, "") == "tf_half_pixel_for_nn") {
    const std::string_view rounding = attributes.text("nearest_mode", "round_prefer_floor");
    requireSupported(attributes.text("mode", "nearest") == "nearest" &&
                         (rounding == "floor" || rounding == "round_prefer_floor"),
                     "tf_half_pixel_for_nn is supported only in nearest mode, with the rounding "
                     "floor or round_prefer_floor");
    attributes.set("nearest_mode", std::string(rounding == "floor" ? "round_prefer_ceil" : "ceil"));
    attributes.set(kCoordinateMode, std::string("half_pixel"));
  }
}

void upgradeGridSample(const OldNode& old) {
  old.node.attributes.set("mode", modeWithoutRank(old.node, "linear"));
}

void upgradeRoiAlign(const OldNode& old) {
  if (!old.node.attributes.has(kCoordinateMode)) {
    old.node.attributes.set(kCoordinateMode, std::string("output_half_pixel"));
  }
}

}  // namespace linnet::onnx
