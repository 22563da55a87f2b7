#include "ops/conv/window.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace linnet {
namespace {

/// Keeps the arithmetic on positions far from overflow.
constexpr int64_t kLargestWindowSetting = INT32_MAX;

Dims windowSetting(const Attributes& attributes, const char* name, int rank, int64_t least,
                   int part = 0, int parts = 1) {
  const std::span<const int64_t> values = attributes.integers(name);
  if (values.empty()) {
    Dims defaults(rank, least);
    return defaults;
  }
  require(std::ssize(values) == static_cast<int64_t>(rank) * parts, name, " has ", values.size(),
          " entries; expected ", rank * parts);
  for (const int64_t value : values) {
    require(value >= least && value <= kLargestWindowSetting, name, " has the entry ", value,
            "; expected ", least, " to ", kLargestWindowSetting);
  }
  return Dims(values.subspan(static_cast<size_t>(part) * rank, rank));
}

}  // namespace

WindowAxis::Taps WindowAxis::tapsInside(int64_t position) const {
  const int64_t first = start(position);
  if (first >= 0 && first + extent() <= input) {
    return {0, kernel};
  }
  const int64_t begin = std::clamp<int64_t>(ceilDivide(-first, dilation), 0, kernel);
  return {begin, std::clamp(ceilDivide(input - first, dilation), begin, kernel)};
}

int64_t WindowAxis::paddedTapCount(int64_t position) const {
  return std::min(ceilDivide(input + padAfter - start(position), dilation), kernel);
}

Window::Window(const Attributes& attributes, int rank)
    : strides(windowSetting(attributes, "strides", rank, 1)),
      dilations(windowSetting(attributes, "dilations", rank, 1)),
      padsBefore(windowSetting(attributes, "pads", rank, 0, 0, 2)),
      padsAfter(windowSetting(attributes, "pads", rank, 0, 1, 2)),
      padding(attributes.text("auto_pad", "").empty()
                  ? Padding::kExplicit
                  : static_cast<Padding>(attributes.choice(
                        "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))),
      ceilMode(attributes.flag("ceil_mode")) {
  const Dims none(rank, 0);
  require(padding == Padding::kExplicit || (padsBefore == none && padsAfter == none),
          "it has both auto_pad and pads; expected one of them");
}

Dim Window::outputSize(int axis, const Dim& input, const Dim& kernel) const {
  require(!kernel.known() || (kernel.value() >= 1 && kernel.value() <= kLargestWindowSetting),
          "the kernel has a size of ", kernel);
  const int64_t stride = strides[axis];
  if (padding == Padding::kSameUpper || padding == Padding::kSameLower) {
    return ceilDivide(input, Dim(stride));
  }
  const Dim extent = (kernel - 1) * dilations[axis] + 1;
  const Dim padded = input + padsBefore[axis] + padsAfter[axis];
  const Dim room = padded - extent + (ceilMode ? stride - 1 : 0);
  require(!room.known() || room.value() >= 0, "the kernel spans ", extent,
          " positions, but the padded input has only ", padded);
  if (!ceilMode || !extent.known()) {
    return floorDivide(room, Dim(stride)) + 1;
  }
  // A last window that would start in the padding is dropped.
  const int64_t reach = std::min<int64_t>(padsAfter[axis] - extent.value() + stride, 0);
  return ceilDivide(input + padsBefore[axis] + reach, Dim(stride));
}

WindowAxes Window::resolve(const Dims& input, const Dims& kernel) const {
  WindowAxes axes;
  for (int index = 0; index < input.size(); ++index) {
    WindowAxis axis{.input = input[index],
                    .output = outputSize(index, input[index], kernel[index]).value(),
                    .kernel = kernel[index],
                    .stride = strides[index],
                    .dilation = dilations[index],
                    .padBefore = padsBefore[index],
                    .padAfter = padsAfter[index]};
    if (padding == Padding::kSameUpper || padding == Padding::kSameLower) {
      const int64_t total = std::max<int64_t>(axis.span(axis.output) - axis.input, 0);
      axis.padBefore = padding == Padding::kSameUpper ? total / 2 : total - total / 2;
      axis.padAfter = total - axis.padBefore;
    }
    axes.pushBack(axis);
  }
  return axes;
}

bool padsAutomatically(const Attributes& attributes) {
  const auto* padding = std::get_if<std::string>(attributes.find("auto_pad"));
  return padding != nullptr && !padding->empty() && *padding != "NOTSET";
}

AttributeDeclarations windowAttributes(AttributeDeclarations others) {
  others.insert(others.end(), {attr::text("auto_pad"), attr::integers("dilations"),
                               attr::integers("kernel_shape"), attr::integers("pads"),
                               attr::integers("strides")});
  return others;
}

void requirePixels(const SymbolicShape& images) {
  require(images.size() <= 2 || !provablyDiffer(images[0], 0) ||
              std::count(images.begin() + 2, images.end(), Dim(0)) == 0,
          "the input has no pixels");
}

Integers toChannelsLast(int rank) {
  Integers permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

Integers toChannelsFirst(int rank) {
  Integers permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::rotate(permutation.begin() + 1, permutation.end() - 1, permutation.end());
  return permutation;
}

SymbolicShape channelsLastShape(SymbolicShape shape) {
  require(shape.size() >= 3, "the input has ", shape.size(), " dimensions; expected at least 3");
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

SymbolicShape channelsFirstShape(SymbolicShape shape) {
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

ValueId addWithChannelsLast(GraphBuilder& builder, std::string_view op, int rank,
                            std::vector<ValueId> inputs, Attributes attributes) {
  inputs[0] = builder.transpose(inputs[0], toChannelsLast(rank));
  const ValueId result = builder.add(op, std::move(inputs), std::move(attributes));
  return builder.transpose(result, toChannelsFirst(rank));
}

}  // namespace linnet
