#include "ops/vision/resize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "ops/integer_lists.h"
#include "ops/operator_registry.h"

namespace linnet {
namespace {

constexpr int kResizeRegion = 1;
constexpr int kResizeScales = 2;
constexpr int kResizeSizes = 3;

Dims resizedAxes(const Attributes& attributes, int rank) {
  const Dims listed = normalizeAxes(attributes.integers("axes"), rank);
  return listed.empty() ? Dims(firstAxes(rank)) : listed;
}

struct Fraction {
  double numerator;
  double denominator;
};

/// The number that was meant by a scale, which a file can only hold as a float32. That is a little
/// more than 1/3, so taken as it is, it would have output 1 read input 2.9999999, and a little less
/// than 0.7, so 10 pixels would become 6. The likeliest fraction that rounds to it is a simple one,
/// then a ratio of two sizes, then a short decimal.
Fraction intendedScale(double scale, int64_t inputSize) {
  constexpr int kLargestSimpleDenominator = 256;
  constexpr int kMostDecimals = 8;
  const auto over = [&](double denominator) {
    const double numerator = std::nearbyint(scale * denominator);
    return static_cast<float>(numerator / denominator) == static_cast<float>(scale)
               ? std::optional(Fraction{numerator, denominator})
               : std::nullopt;
  };
  std::optional<Fraction> found;
  for (int denominator = 1; !found && denominator <= kLargestSimpleDenominator; ++denominator) {
    found = over(denominator);
  }
  if (!found && inputSize > 0) {
    found = over(static_cast<double>(inputSize));
  }
  for (int decimals = 3; !found && decimals <= kMostDecimals; ++decimals) {
    found = over(std::pow(10.0, decimals));
  }
  return found.value_or(Fraction{scale, 1});
}

void checkScale(double scale) {
  require(scale > 0 && scale <= std::numeric_limits<float>::max(), "a scale is ", scale,
          "; expected a positive number");
}

void applyScale(ResizeAxis& axis, double scale, const ResizeOptions& options) {
  checkScale(scale);
  const Fraction intended = intendedScale(scale, axis.inputSize);
  axis.numerator = intended.numerator;
  axis.denominator = intended.denominator;
  // PyTorch rounds the scale to a float64 first, and so makes 62 of 90 times 0.7.
  const auto size = static_cast<double>(axis.inputSize);
  double length = size * axis.scale();
  if (options.sizeArithmetic == ResizeOptions::SizeArithmetic::kExact) {
    length = size * axis.numerator / axis.denominator;
  } else if (options.sizeArithmetic == ResizeOptions::SizeArithmetic::kFloat32) {
    length = size * scale < 0x1p23 ? static_cast<float>(size * scale) : size * scale;
  }
  axis.outputSize = saturate<int64_t>(length);
}

Dim scaledSize(const Dim& size, double scale, const ResizeOptions& options) {
  checkScale(scale);
  if (!size.known()) {
    return scale == std::floor(scale) ? size * saturate<int64_t>(scale) : Dim::unknown();
  }
  ResizeAxis axis{.inputSize = size.value()};
  applyScale(axis, scale, options);
  return axis.outputSize;
}

/// PyTorch leaves a fractional scale aside on an axis that keeps its size, in all but its plain
/// cubic mode and its nearest one. For a small image the nearest mode does so too, and likewise on
/// an axis that doubles.
bool goesBySizes(const ResizeAxis& axis, const ResizeOptions& options, bool isSmallImage) {
  using enum ResizeOptions::Mapping;
  const bool keepsSize = axis.outputSize == axis.inputSize;
  if (options.mode == ResizeOptions::Mode::kNearest) {
    return isSmallImage && options.mapping == kAsymmetric &&
           options.rounding == ResizeOptions::Rounding::kFloor &&
           (keepsSize || axis.outputSize - axis.inputSize == axis.inputSize);
  }
  return keepsSize && (options.mapping == kHalfPixel || options.mapping == kPytorchHalfPixel) &&
         (options.mode == ResizeOptions::Mode::kLinear || options.antialias);
}

/// Whether the last two of `axes` are the height and width of what PyTorch takes to be small.
bool isSmallImage(const AxisVector<ResizeAxis>& geometry, const Dims& axes) {
  constexpr int64_t kMostHeightAndWidth = 128;
  return geometry.size() == 4 && axes.size() >= 2 &&
         geometry[axes.back()].outputSize <=
             kMostHeightAndWidth - geometry[axes[axes.size() - 2]].outputSize;
}

void scaleBySizes(ResizeAxis& axis) {
  axis.numerator = static_cast<double>(axis.outputSize);
  axis.denominator = static_cast<double>(std::max<int64_t>(axis.inputSize, 1));
}

/// Gives all the resized axes the smallest or the largest of their scales.
void keepAspectRatio(AxisVector<ResizeAxis>& geometry, const Dims& axes, bool smallest) {
  ResizeAxis chosen = geometry[axes[0]];
  for (const int64_t axis : axes) {
    if ((geometry[axis].scale() < chosen.scale()) == smallest) {
      chosen = geometry[axis];
    }
  }
  for (const int64_t axis : axes) {
    ResizeAxis& resized = geometry[axis];
    resized.numerator = chosen.numerator;
    resized.denominator = chosen.denominator;
    resized.outputSize =
        saturate<int64_t>(chosen.scale() * static_cast<double>(resized.inputSize) + 0.5);
  }
}

void resizeTypes(ShapeContext& context) {
  const ResizeOptions options(context.attributes());
  context.requireType(0,
                      options.mode == ResizeOptions::Mode::kNearest ? kPlainTypes : kNumberTypes);
  requireSupported(options.mode == ResizeOptions::Mode::kNearest || sizeOf(context.type(0)) <= 4,
                   "type ", context.type(0), " can only be resized in the nearest mode");
  for (const int index : {kResizeRegion, kResizeScales, kResizeSizes}) {
    if (context.hasInput(index)) {
      context.requireType(index, index == kResizeSizes ? kIndexTypes : kFloatTypes);
    }
  }
  require(context.hasInput(kResizeScales) || context.hasInput(kResizeSizes),
          "it has neither scales nor sizes");
}

void resizeShapes(ShapeContext& context) {
  const ResizeOptions options(context.attributes());
  const auto reals = [&](int index) {
    return context.hasInput(index) ? context.reals(index) : std::vector<double>();
  };
  const auto region = reals(kResizeRegion);
  const auto scales = reals(kResizeScales);
  const auto sizes = context.hasInput(kResizeSizes) ? context.integers(kResizeSizes) : Integers();
  SymbolicShape shape = context.shape(0);

  if (const std::optional<Dims> dims = toConcrete(shape); dims && region && scales && sizes) {
    const auto geometry = resizeGeometry(context.attributes(), *dims, *region, *scales, *sizes);
    for (int axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = geometry[axis].outputSize;
    }
    context.setShape(0, shape);
    return;
  }

  const Dims axes = resizedAxes(context.attributes(), shape.size());
  std::optional<SymbolicShape> targets;
  if (context.hasInput(kResizeSizes) && options.aspect == ResizeOptions::Aspect::kStretch) {
    targets = context.elements(kResizeSizes);
  }
  for (int position = 0; position < axes.size(); ++position) {
    Dim& size = shape[axes[position]];
    if (scales && std::ssize(*scales) == axes.size()) {
      size = scaledSize(size, (*scales)[position], options);
    } else {
      size = targets && targets->size() == axes.size() ? (*targets)[position] : Dim::unknown();
    }
  }
  context.setShape(0, shape);
}

}  // namespace

ResizeOptions::ResizeOptions(const Attributes& attributes)
    : mode(static_cast<Mode>(attributes.choice("mode", {"nearest", "linear", "cubic"}))),
      rounding(static_cast<Rounding>(attributes.choice(
          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
      aspect(static_cast<Aspect>(
          attributes.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}))),
      mapping(static_cast<Mapping>(attributes.choice(
          "coordinate_transformation_mode",
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
           "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}))),
      sizeArithmetic(static_cast<SizeArithmetic>(
          attributes.choice(kSizeArithmetic, {"float64", "exact", "float32"}))),
      antialias(attributes.flag("antialias")),
      excludeOutside(attributes.flag("exclude_outside")),
      cubicCoefficient(attributes.real("cubic_coeff_a", -0.75F)),
      extrapolationValue(attributes.real("extrapolation_value", 0)) {}

AxisVector<ResizeAxis> resizeGeometry(const Attributes& attributes, const Dims& input,
                                      std::span<const double> region,
                                      std::span<const double> scales,
                                      std::span<const int64_t> sizes) {
  const ResizeOptions options(attributes);
  const Dims axes = resizedAxes(attributes, input.size());
  const bool crops = options.mapping == ResizeOptions::Mapping::kCropAndResize && !region.empty();
  require(scales.empty() || sizes.empty(), "it has both scales and sizes; expected one of them");
  require(std::ssize(scales) + std::ssize(sizes) == axes.size(), "it has ",
          scales.size() + sizes.size(), " scales or sizes; expected ", axes.size());
  require(!crops || std::ssize(region) == int64_t{2} * axes.size(), "roi has ", region.size(),
          " elements; expected ", 2 * axes.size());

  AxisVector<ResizeAxis> geometry;
  for (const int64_t size : input) {
    geometry.pushBack({.inputSize = size, .outputSize = size});
  }
  for (int position = 0; position < axes.size(); ++position) {
    ResizeAxis& axis = geometry[axes[position]];
    if (sizes.empty()) {
      applyScale(axis, scales[position], options);
    } else {
      axis.outputSize = sizes[position];
      require(axis.outputSize >= 0 && (axis.inputSize > 0 || axis.outputSize == 0),
              "an axis of size ", axis.inputSize, " cannot be resized to ", axis.outputSize);
      scaleBySizes(axis);
    }
    if (crops) {
      axis.start = region[position];
      axis.end = region[axes.size() + position];
      require(std::isfinite(axis.end - axis.start), "roi is not finite");
    }
  }
  for (const int64_t axis : axes) {
    if (goesBySizes(geometry[axis], options, isSmallImage(geometry, axes))) {
      scaleBySizes(geometry[axis]);
    }
  }
  if (!sizes.empty() && options.aspect != ResizeOptions::Aspect::kStretch) {
    keepAspectRatio(geometry, axes, options.aspect == ResizeOptions::Aspect::kNotLarger);
  }
  return geometry;
}

void defineResize(OperatorRegistry& registry) {
  registry.add("Resize", {.inputs = {1, 4},
                          .attributes = {attr::flag("antialias"), attr::integers("axes"),
                                         attr::text("coordinate_transformation_mode"),
                                         attr::real("cubic_coeff_a"), attr::flag("exclude_outside"),
                                         attr::real("extrapolation_value"),
                                         attr::own(attr::text(kSizeArithmetic)),
                                         attr::text("keep_aspect_ratio_policy"), attr::text("mode"),
                                         attr::text("nearest_mode")},
                          .types = resizeTypes,
                          .shapes = resizeShapes,
                          .shapeInputs = {kResizeRegion, kResizeScales, kResizeSizes}});
}

}  // namespace linnet
