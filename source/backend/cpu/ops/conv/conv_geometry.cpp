#include "backend/cpu/ops/conv/conv_geometry.h"

#include <algorithm>

namespace linnet::cpu {
namespace {

ConvGeometry windowGeometry(const Operand& input, const Dims& kernel,
                            const Attributes& attributes) {
  ConvGeometry geometry;
  geometry.planarInput = attributes.flag("planar_input");
  geometry.inputType = input.type;
  geometry.images = input.dims[0];
  geometry.inputChannels = geometry.planarInput ? input.dims[1] : input.dims.back();
  geometry.inputPixelStride = geometry.planarInput ? 1 : input.rowStride;
  const int first = geometry.planarInput ? 2 : 1;
  geometry.axes = Window(attributes, kernel.size())
                      .resolve(input.dims.slice(first, first + kernel.size()), kernel);
  if (geometry.axes.size() == 1) {
    geometry.axes.insert(0, {});
  }
  return geometry;
}

}  // namespace

ConvGeometry ConvGeometry::ofConv(const Operand& input, const Dims& weights,
                                  const Attributes& attributes) {
  ConvGeometry geometry = windowGeometry(input, weights.slice(2, weights.size()), attributes);
  geometry.outputChannels = weights[0];
  geometry.groups = attributes.integer("group", 1);
  return geometry;
}

ConvGeometry ConvGeometry::ofPool(const Operand& input, const Attributes& attributes) {
  ConvGeometry geometry =
      windowGeometry(input, Dims(attributes.integers("kernel_shape")), attributes);
  geometry.outputChannels = geometry.inputChannels;
  geometry.groups = std::max<int64_t>(geometry.inputChannels, 1);
  return geometry;
}

Dims ConvGeometry::each(int64_t WindowAxis::*field) const {
  Dims values;
  for (const WindowAxis& axis : axes) {
    values.pushBack(axis.*field);
  }
  return values;
}

int64_t ConvGeometry::total(int64_t WindowAxis::*field) const {
  return elementCount(each(field));
}

double ConvGeometry::flops() const {
  return 2 * static_cast<double>(output(inputType).count()) * static_cast<double>(depth());
}

bool ConvGeometry::readsPadding() const {
  return std::any_of(axes.begin(), axes.end(),
                     [](const WindowAxis& axis) { return axis.readsPadding(); });
}

Operand ConvGeometry::output(DataType type) const {
  Operand operand{.type = type, .dims = each(&WindowAxis::output), .rowStride = outputChannels};
  operand.dims.insert(0, images);
  operand.dims.pushBack(outputChannels);
  return operand;
}

}  // namespace linnet::cpu
