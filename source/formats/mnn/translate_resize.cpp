#include <cmath>
#include <string>

#include "formats/mnn/translators.h"

namespace linnet::mnn {
namespace {

using schema::Coordinates;
using schema::Sampling;

/// The height and width times `scales`, truncated.
ValueId scaledSizes(Translation& translation, ValueId image, ValueId scales) {
  const Constant* known = translation.graph().constant(scales);
  const std::optional<int64_t> height = translation.size(image, 2);
  const std::optional<int64_t> width = translation.size(image, 3);
  if (known != nullptr && height && width) {
    const auto scaled = [&](int64_t size, int axis) {
      return saturate<int32_t>(static_cast<float>(size) * static_cast<float>(known->real(axis)));
    };
    return translation.integers({scaled(*height, 0), scaled(*width, 1)});
  }
  return translation.cast(
      translation.add("Mul", {translation.cast(translation.sizes(image, 2, 4), kFloat32), scales}),
      kInt64);
}

ValueId scalePair(Translation& translation, float height, float width) {
  return translation.constant(Constant::of({2}, Reals{height, width}));
}

/// The entries of input 1 that are for the height and the width.
ValueId spatialEntries(Translation& translation) {
  const ValueId list = translation.input(1);
  const std::optional<int64_t> length = translation.size(list, 0);
  requireSupported(translation.rank(list) == 1 && length >= 2 && length <= 4,
                   "input 1 must have 2 to 4 entries");
  const int64_t first = length == 2 ? 0 : (translation.layout(0) == Layout::Nhwc ? 1 : 2);
  // An image of three dimensions has a width of 1.
  const int64_t count = length == 3 ? 1 : 2;
  if (const Constant* known = translation.graph().constant(list);
      known != nullptr && known->type() == kFloat32) {
    return scalePair(translation, static_cast<float>(known->real(first)),
                     count == 2 ? static_cast<float>(known->real(first + 1)) : 1);
  }
  const ValueId entries = translation.add(
      "Slice", {list, translation.integers({first}), translation.integers({first + count})});
  return count == 2
             ? entries
             : translation.add("Concat",
                               {entries, translation.extend(translation.scalarLike(1, list), 1)},
                               {{"axis", int64_t{0}}});
}

Coordinates coordinatesOf(const schema::Interp& interp, bool givenScales) {
  if (interp.coordinates() != Coordinates::NotSet) {
    return interp.coordinates();
  }
  if (interp.half_pixel() && interp.sampling() != Sampling::Floor) {
    return Coordinates::HalfPixel;
  }
  return interp.align_corners() && !givenScales ? Coordinates::AlignCorners
                                                : Coordinates::Asymmetric;
}

std::string coordinateModeName(Coordinates coordinates) {
  switch (coordinates) {
    case Coordinates::AlignCorners:
      return "align_corners";
    case Coordinates::HalfPixel:
    case Coordinates::TensorFlowHalfPixel:
      return "half_pixel";
    case Coordinates::PyTorchHalfPixel:
      return "pytorch_half_pixel";
    case Coordinates::Asymmetric:
      return "asymmetric";
    default:
      refuseNumber("the coordinate mode", coordinates);
  }
}

Attributes resizeAttributes(Sampling sampling, Coordinates coordinates) {
  Attributes attributes{{"axes", Integers{2, 3}},
                        {"coordinate_transformation_mode", coordinateModeName(coordinates)}};
  // TensorFlow's coordinates are half_pixel's plus one half, which another rounding makes up for.
  const bool shifted = coordinates == Coordinates::TensorFlowHalfPixel;
  if (sampling == Sampling::Floor) {
    attributes.set("nearest_mode", std::string(shifted ? "round_prefer_ceil" : "floor"));
  } else if (sampling == Sampling::Round) {
    attributes.set("nearest_mode", std::string(shifted ? "ceil" : "round_prefer_floor"));
  } else if (sampling == Sampling::Linear || sampling == Sampling::Cubic) {
    requireSupported(!shifted, "TensorflowHalfPixels is supported only with nearest sampling");
    attributes.set("mode", std::string(sampling == Sampling::Linear ? "linear" : "cubic"));
  } else {
    refuseNumber("the resize type", sampling);
  }
  return attributes;
}

}  // namespace

Outputs translateInterp(Translation& translation) {
  const auto& interp = translation.parameters<schema::Interp>();
  const bool givenScales =
      translation.hasInput(1) && translation.type(translation.input(1)) == kFloat32;
  const Coordinates coordinates = coordinatesOf(interp, givenScales);
  const Attributes attributes = resizeAttributes(interp.sampling(), coordinates);
  return {translation.onImage([&](ValueId image) {
    ValueId sizes = kNoValue;
    if (givenScales) {
      return translation.add("Resize", {image, kNoValue, spatialEntries(translation)}, attributes);
    }
    if (translation.hasInput(1)) {
      sizes = translation.cast(spatialEntries(translation), kInt64);
    } else if (interp.height() != 0 && interp.width() != 0) {
      sizes = translation.integers({interp.height(), interp.width()});
    } else {
      sizes = scaledSizes(translation, image,
                          scalePair(translation, interp.scale_y(), interp.scale_x()));
    }
    return translation.add("Resize", {image, kNoValue, kNoValue, sizes}, attributes);
  })};
}

Outputs translateResize(Translation& translation) {
  const auto& resize = translation.parameters<schema::Resize>();
  return {translation.onImage([&](ValueId image) {
    const ValueId sizes =
        scaledSizes(translation, image, scalePair(translation, resize.scale_y(), resize.scale_x()));
    return translation.add("Resize", {image, kNoValue, kNoValue, sizes},
                           resizeAttributes(Sampling::Linear, Coordinates::Asymmetric));
  })};
}

}  // namespace linnet::mnn
