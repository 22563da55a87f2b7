#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "formats/mnn/convolution.h"
#include "formats/mnn/layer_weights.h"
#include "formats/mnn/translators.h"

namespace linnet::mnn {
namespace {

using schema::OpType;
using schema::Padding;

const schema::Window& windowOf(const Translation& translation) {
  const schema::Window& window = *translation.parameters<schema::Convolution>().window();
  require(std::min({window.stride_x(), window.stride_y(), window.dilation_x(), window.dilation_y(),
                    window.groups()}) > 0,
          "its strides, dilations and groups must be positive");
  if (window.padding() < Padding::MIN || window.padding() > Padding::MAX) {
    refuseNumber("the padding mode", window.padding());
  }
  return window;
}

/// Top, left, bottom, right.
Integers storedPads(const schema::Window& window) {
  if (sizeOfList(window.pads()) == 0) {
    return {window.pad_y(), window.pad_x(), window.pad_y(), window.pad_x()};
  }
  require(sizeOfList(window.pads()) == 4, "it has ", sizeOfList(window.pads()),
          " pads; expected 4");
  return axisList(window.pads());
}

struct KernelAxis {
  int64_t kernel;
  int64_t stride;
  int64_t dilation;

  int64_t extent() const { return checkedMultiply(kernel - 1, dilation) + 1; }
};

std::array<KernelAxis, 2> kernelAxes(const Translation& translation, ValueId weights) {
  const schema::Window& window = windowOf(translation);
  return {{{translation.size(weights, 2).value_or(window.kernel_y()), window.stride_y(),
            window.dilation_y()},
           {translation.size(weights, 3).value_or(window.kernel_x()), window.stride_x(),
            window.dilation_x()}}};
}

Attributes windowAttributes(const schema::Window& window, int64_t groups) {
  return {{"strides", Integers{window.stride_y(), window.stride_x()}},
          {"dilations", Integers{window.dilation_y(), window.dilation_x()}},
          {"group", groups}};
}

int64_t convolutionGroups(const Translation& translation, ValueId image, ValueId weights) {
  const schema::Window& window = windowOf(translation);
  if (translation.op().type() == OpType::ConvolutionDepthwise ||
      translation.op().type() == OpType::DepthwiseConvInt8) {
    return translation.size(weights, 0).value_or(window.output_channels());
  }
  // The stored count of groups is not always set.
  const std::optional<int64_t> channels = translation.size(image, 1);
  const int64_t perGroup = translation.size(weights, 1).value_or(0);
  return channels && perGroup > 0 ? std::max<int64_t>(*channels / perGroup, 1) : window.groups();
}

/// Where a stride leaves pixels unread, MNN's SAME padding goes negative, and so skips some.
ValueId cropForSamePadding(Translation& translation, ValueId image, ValueId weights) {
  int64_t axis = 2;
  for (const KernelAxis& window : kernelAxes(translation, weights)) {
    if (window.stride >= window.extent() + 2) {
      const ValueId stride = translation.integers({window.stride});
      const ValueId size = translation.sizes(image, axis, axis + 1);
      const ValueId pastLastStart = translation.add(
          "Mod", {translation.add("Sub", {size, translation.integers({1})}), stride});
      const ValueId unread =
          translation.add("Sub", {pastLastStart, translation.integers({window.extent() - 1})});
      const ValueId skipped = translation.add(
          "Div",
          {translation.add("Max", {unread, translation.integers({0})}), translation.integers({2})});
      image = translation.add("Slice", {image, skipped, size, translation.integers({axis})});
    }
    ++axis;
  }
  return image;
}

ValueId addWindowActivation(Translation& translation, ValueId id) {
  if (windowOf(translation).relu6()) {
    return translation.add("Clip",
                           {id, translation.scalar(kFloat32, 0), translation.scalar(kFloat32, 6)});
  }
  return windowOf(translation).relu() ? translation.add("Relu", {id}) : id;
}

struct WeightsAndBias {
  ValueId weights;
  ValueId bias;
};

/// The weights keep the variance of their input, so no layer overflows or meets denormals.
WeightsAndBias makeUpWeights(Translation& translation, const Dims& dims) {
  const float bound = std::sqrt(3.0F / static_cast<float>(elementCount(dims, 1, dims.size())));
  return {translation.constant(translation.store().makeUp(dims, bound / 64, bound, true)),
          translation.constant(translation.store().makeUp({windowOf(translation).output_channels()},
                                                          0.01F, 0.1F, true))};
}

/// `inferred` is the size that the -1 in `dims` takes if the weights have to be made up.
WeightsAndBias weightsOf(Translation& translation, Dims dims, int64_t inferred) {
  const size_t operands =
      translation.inputCount() - (windowOf(translation).has_output_shape() ? 1 : 0);
  if (operands > 1) {
    return {translation.input(1),
            operands > 2 && translation.hasInput(2) ? translation.input(2) : kNoValue};
  }
  require(std::min({windowOf(translation).output_channels(), windowOf(translation).kernel_x(),
                    windowOf(translation).kernel_y()}) > 0,
          "its channels and kernel sizes must be positive");
  const LayerWeights layer =
      LayerWeights::of(translation, translation.parameters<schema::Convolution>());
  if (!layer.isMissing()) {
    return {layer.addWeights(translation, dims), layer.addBias(translation)};
  }
  require(inferred > 0, "it has neither weights nor a count of input channels");
  std::replace(dims.begin(), dims.end(), int64_t{-1}, inferred);
  return makeUpWeights(translation, dims);
}

/// The size that the last input asks for, if it does.
std::optional<int64_t> requestedOutputSize(const Translation& translation, int axis) {
  if (!windowOf(translation).has_output_shape()) {
    return std::nullopt;
  }
  const Integers shape = translation.knownInput(translation.inputCount() - 1);
  require(shape.size() >= 3, "its output shape has ", shape.size(), " entries; expected 4");
  return shape[1] > 0 && shape[2] > 0 ? std::optional(shape[axis + 1]) : std::nullopt;
}

/// Sets how much is cut from each side of the full result. A negative cut at the end adds pixels.
void setDeconvolutionPads(const Translation& translation, ValueId image, ValueId weights,
                          Attributes& attributes) {
  const schema::Window& window = windowOf(translation);
  const Integers stored = axisList(window.output_pads());
  Integers pads = storedPads(window);
  Integers added(2);
  for (int axis = 0; axis < 2; ++axis) {
    const KernelAxis kernel = kernelAxes(translation, weights)[axis];
    const bool same = window.padding() == Padding::Same;
    // The output's size less the position of the last input pixel within it.
    int64_t tail = same ? kernel.stride
                        : kernel.extent() - pads[axis] - pads[axis + 2] +
                              (stored.size() == 2 ? stored[axis] : 0);
    if (const std::optional<int64_t> wanted = requestedOutputSize(translation, axis)) {
      const std::optional<int64_t> size = translation.size(image, axis + 2);
      requireSupported(size.has_value(), "with an output shape, its input's size must be fixed");
      tail = *wanted - checkedMultiply(size.value_or(0) - 1, kernel.stride);
    }
    pads[axis] = same ? checkedSubtract(kernel.kernel, tail) / 2 : pads[axis];
    const int64_t cut = checkedSubtract(checkedSubtract(kernel.extent(), pads[axis]), tail);
    pads[axis + 2] = std::max<int64_t>(cut, 0);
    added[axis] = pads[axis + 2] - cut;
  }
  attributes.set("pads", pads);
  attributes.set("output_padding", added);
}

}  // namespace

Dims convolutionWeightDims(const schema::Window& window) {
  return {window.output_channels(), -1, window.kernel_y(), window.kernel_x()};
}

ValueId addConvolution(Translation& translation, ValueId image, ValueId weights, ValueId bias) {
  const schema::Window& window = windowOf(translation);
  Attributes attributes = windowAttributes(window, convolutionGroups(translation, image, weights));
  if (window.padding() == Padding::Same) {
    image = cropForSamePadding(translation, image, weights);
    attributes.set("auto_pad", std::string("SAME_UPPER"));
  } else if (window.padding() == Padding::Explicit) {
    attributes.set("pads", storedPads(window));
  }
  return addWindowActivation(
      translation, translation.add("Conv", {image, weights, bias}, std::move(attributes)));
}

Outputs translateConvolution(Translation& translation) {
  const schema::Window& window = windowOf(translation);
  const bool depthwise = translation.op().type() == OpType::ConvolutionDepthwise;
  return {translation.onImage([&](ValueId image) {
    const int64_t channels = translation.size(image, 1).value_or(window.input_channels());
    const auto [weights, bias] = weightsOf(translation, convolutionWeightDims(window),
                                           depthwise ? 1 : channels / window.groups());
    return addConvolution(translation, image, weights, bias);
  })};
}

Outputs translateDeconvolution(Translation& translation) {
  const schema::Window& window = windowOf(translation);
  const bool depthwise = translation.op().type() == OpType::DeconvolutionDepthwise;
  const int64_t groups = depthwise ? std::max(window.output_channels(), 1) : window.groups();
  return {translation.onImage([&](ValueId image) {
    const auto [weights, bias] = weightsOf(
        translation, {-1, window.output_channels() / groups, window.kernel_y(), window.kernel_x()},
        translation.size(image, 1).value_or(window.input_channels()));
    Attributes attributes = windowAttributes(window, groups);
    setDeconvolutionPads(translation, image, weights, attributes);
    return addWindowActivation(translation, translation.add("ConvTranspose", {image, weights, bias},
                                                            std::move(attributes)));
  })};
}

}  // namespace linnet::mnn
