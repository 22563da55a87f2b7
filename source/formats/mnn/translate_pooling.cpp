#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "formats/mnn/translators.h"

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

}  // namespace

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

}  // namespace linnet::mnn
