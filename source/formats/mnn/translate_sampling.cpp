/// Translates MNN's pooling and resizing.
#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/arithmetic.h"
#include "formats/mnn/translation.h"

namespace linnet::mnn {
namespace {

using schema::Padding;

/// Windows along one axis, as a pool that rounds down would place them.
struct PoolAxis {
  int64_t kernel;
  int64_t stride;
  int64_t before;
  int64_t after;

  /// Whether a window may hold no pixel.
  bool leavesImage() const { return std::max(before, after) >= kernel; }
};

using PoolAxes = std::array<PoolAxis, 2>;

PoolAxes storedPoolAxes(const schema::Pool& pool) {
  const Integers pads = axisList(pool.pads());
  PoolAxes axes{{{pool.kernel_y(), pool.stride_y(), pool.pad_y(), pool.pad_y()},
                 {pool.kernel_x(), pool.stride_x(), pool.pad_x(), pool.pad_x()}}};
  require(pads.empty() || pads.size() == 2 || pads.size() == 4, "it has ", pads.size(),
          " pads; expected 2 or 4");
  const size_t listed = pads.size() / 2;
  for (size_t axis = 0; axis < listed; ++axis) {
    axes[axis].before = pads[axis];
    axes[axis].after = pads[axis + listed];
  }
  for (const PoolAxis& axis : axes) {
    require(axis.kernel > 0 && axis.stride > 0 && axis.before >= 0 && axis.after >= 0,
            "its kernel and strides must be positive, and its pads not negative");
  }
  return axes;
}

/// Folds MNN's rounding into the pads. Unlike ONNX's, it keeps a last window that starts in them.
PoolAxis placeWindows(const schema::Pool& pool, PoolAxis axis, std::optional<int64_t> size) {
  const bool roundsUp = pool.padding() == Padding::Explicit && pool.round_up();
  if (pool.padding() != Padding::Explicit) {
    axis.after += std::exchange(axis.before, 0);
  }
  if (!size) {
    axis.after += roundsUp ? axis.stride - 1 : 0;
    return axis;
  }
  const int64_t padded = checkedAdd(*size, axis.before + axis.after);
  const int64_t room =
      pool.padding() == Padding::Same ? padded - 1 : std::max<int64_t>(padded - axis.kernel, 0);
  const int64_t lastStart =
      checkedMultiply(roundsUp ? ceilDivide(room, axis.stride) : room / axis.stride, axis.stride);
  const int64_t overhang = std::max<int64_t>(lastStart - *size + axis.kernel, 0);
  axis.before = pool.padding() == Padding::Same ? overhang / 2 : axis.before;
  axis.after = std::max<int64_t>(overhang - axis.before, 0);
  return axis;
}

Attributes poolAttributes(const PoolAxes& axes) {
  return {{"kernel_shape", Integers{axes[0].kernel, axes[1].kernel}},
          {"strides", Integers{axes[0].stride, axes[1].stride}},
          {"pads", Integers{axes[0].before, axes[1].before, axes[0].after, axes[1].after}}};
}

/// Moves padding from the axes into the image: all of it, or as much at the end as at the start.
ValueId padImage(Translation& translation, ValueId image, PoolAxes& axes, const std::string& mode,
                 bool wholly) {
  Integers pads(8);
  for (int index = 0; index < 2; ++index) {
    PoolAxis& axis = axes[index];
    pads[index + 6] = wholly ? axis.after : std::min(axis.before, axis.after);
    pads[index + 2] = std::exchange(axis.before, 0);
    axis.after -= pads[index + 6];
  }
  return translation.add("Pad", {image, translation.integers(pads)}, {{"mode", mode}});
}

ValueId addMaxPool(Translation& translation, ValueId image, PoolAxes axes) {
  // A window with no pixel takes the nearest ones.
  if (axes[0].leavesImage() || axes[1].leavesImage()) {
    image = padImage(translation, image, axes, "edge", true);
  }
  return translation.add("MaxPool", {image}, poolAttributes(axes));
}

/// Where padding counts, only as much counts at the end as there is at the start.
ValueId addAveragePool(Translation& translation, ValueId image, PoolAxes axes, bool countsPadding) {
  countsPadding = countsPadding && (axes[0].before > 0 || axes[1].before > 0);
  if (countsPadding && (axes[0].after > axes[0].before || axes[1].after > axes[1].before)) {
    image = padImage(translation, image, axes, "constant", false);
    countsPadding = false;
  }
  Attributes attributes = poolAttributes(axes);
  attributes.set("count_include_pad", int64_t{countsPadding ? 1 : 0});
  return translation.add("AveragePool", {image}, std::move(attributes));
}

bool isMaxPool(schema::PoolKind kind) {
  if (kind != schema::PoolKind::Max && kind != schema::PoolKind::Average) {
    refuseNumber("the kind of pool", kind);
  }
  return kind == schema::PoolKind::Max;
}

ValueId addGlobalPool(Translation& translation, ValueId image, schema::PoolKind kind) {
  return translation.add(isMaxPool(kind) ? "GlobalMaxPool" : "GlobalAveragePool", {image});
}

ValueId addWindowedPool(Translation& translation, ValueId image, const schema::Pool& pool) {
  if (pool.padding() < Padding::MIN || pool.padding() > Padding::MAX) {
    refuseNumber("the padding mode", pool.padding());
  }
  const bool isMax = isMaxPool(pool.kind());
  const bool countsPadding = pool.divisor() == schema::PoolDivisor::WithPadding ||
                             (pool.divisor() == schema::PoolDivisor::Default &&
                              pool.padding() == Padding::Explicit && sizeOfList(pool.pads()) == 0);
  PoolAxes axes = storedPoolAxes(pool);
  const std::optional<int64_t> height = translation.size(image, 2);
  const std::optional<int64_t> width = translation.size(image, 3);
  if (pool.padding() == Padding::Same && !(height && width)) {
    requireSupported((isMax || !countsPadding) &&
                         axes[0].before + axes[0].after + axes[1].before + axes[1].after == 0,
                     "this form of SAME padding needs an input of fixed size");
    Attributes attributes = poolAttributes(axes);
    attributes.erase("pads");
    attributes.set("auto_pad", std::string("SAME_UPPER"));
    return translation.add(isMax ? "MaxPool" : "AveragePool", {image}, std::move(attributes));
  }
  axes = {placeWindows(pool, axes[0], height), placeWindows(pool, axes[1], width)};
  return isMax ? addMaxPool(translation, image, axes)
               : addAveragePool(translation, image, axes, countsPadding);
}

Outputs translatePooling(Translation& translation) {
  const auto& pool = translation.parameters<schema::Pool>();
  return {translation.onImage([&](ValueId image) {
    return pool.global() ? addGlobalPool(translation, image, pool.kind())
                         : addWindowedPool(translation, image, pool);
  })};
}

Outputs translatePooling3d(Translation& translation) {
  const auto& pool = translation.parameters<schema::VolumePool>();
  requireSupported(pool.global(), "only its global form is supported");
  const ValueId volume =
      translation.convert(translation.input(0), translation.layout(0), Layout::Nchw);
  return {translation.convert(addGlobalPool(translation, volume, pool.kind()), Layout::Nchw,
                              translation.layout(0))};
}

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

}  // namespace

std::span<const Translator> samplingTranslators() {
  static constexpr Translator kTranslators[] = {
      {OpType::Interp, translateInterp},
      {OpType::Pooling, translatePooling},
      {OpType::Pooling3D, translatePooling3d},
      {OpType::Resize, translateResize},
  };
  return kTranslators;
}

}  // namespace linnet::mnn
