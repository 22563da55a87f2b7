/// Translates MNN's convolutions, in floats and in int8.
#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>

#include "base/arithmetic.h"
#include "formats/mnn/calibration.h"
#include "formats/mnn/layer_weights.h"
#include "formats/mnn/translation.h"

namespace linnet::mnn {
namespace {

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
  return {translation.constant(translation.source().makeUp(dims, bound / 64, bound, true)),
          translation.constant(translation.source().makeUp(
              {windowOf(translation).output_channels()}, 0.01F, 0.1F, true))};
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

/// [outputs, -1, height, width], where -1 stands for the input channels of one group.
Dims convolutionWeightDims(const schema::Window& window) {
  return {window.output_channels(), -1, window.kernel_y(), window.kernel_x()};
}

/// Convolves an [N, C, H, W] image, and applies the window's activation. `bias` may be kNoValue.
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

/// How int8 stands for real numbers, with one entry or one for each channel.
struct Int8Grid {
  Reals scales;
  Reals zeros;
  float lowest = INT8_MIN;
  float highest = INT8_MAX;
};

Reals copyOfFloats(const Translation& translation, const flatbuffers::Vector<float>* list) {
  translation.source().countCopy(std::ssize(bytesOf(list)));
  return {elementsOf(list).begin(), elementsOf(list).end()};
}

std::optional<Int8Grid> notedGrid(const Translation& translation,
                                  const flatbuffers::Vector<int32_t>* tensors) {
  const schema::Calibration* grid = translation.calibration().find(tensors->Get(0));
  if (grid == nullptr) {
    return std::nullopt;
  }
  return Int8Grid{{grid->scale()}, {grid->zero()}, grid->lowest(), grid->highest()};
}

Int8Grid gridOfTable(const schema::Int8Parameters& table, Reals scales, Reals zeros) {
  return {std::move(scales), std::move(zeros), static_cast<float>(table.lowest()),
          static_cast<float>(table.highest())};
}

/// The grid of FloatToInt8, which stores the reciprocals of its scales, or of Int8ToFloat.
Int8Grid conversionGrid(const Translation& translation, bool quantizes) {
  const auto* table = translation.optionalParameters<schema::Int8Parameters>();
  if (table == nullptr) {
    std::optional<Int8Grid> noted =
        notedGrid(translation, quantizes ? translation.op().outputs() : translation.op().inputs());
    require(noted.has_value(), "it has no scale");
    return std::move(noted).value_or(Int8Grid());
  }
  Int8Grid grid = gridOfTable(*table, copyOfFloats(translation, table->tensor_scales()),
                              copyOfFloats(translation, table->zeros()));
  if (grid.zeros.empty()) {
    grid.zeros = {static_cast<float>(table->zero())};
  }
  if (quantizes) {
    grid.zeros.resize(1);
    for (float& scale : grid.scales) {
      scale = 1 / scale;
    }
  }
  return grid;
}

/// Adds a QuantizeLinear or a DequantizeLinear.
ValueId addGridNode(Translation& translation, std::string_view op, ValueId id, const Int8Grid& grid,
                    int64_t axis) {
  require(!grid.scales.empty(), "it has no scale");
  const size_t count = std::max(grid.scales.size(), grid.zeros.size());
  Reals scales(count);
  std::vector<int8_t> zeros(count);
  for (size_t channel = 0; channel < count; ++channel) {
    const float zero = grid.zeros[channel % grid.zeros.size()];
    scales[channel] = grid.scales[channel % grid.scales.size()];
    zeros[channel] = saturate<int8_t>(zero);
    requireSupported(static_cast<float>(zeros[channel]) == zero, "the zero point ", zero,
                     " is not supported");
  }
  const Dims dims = count == 1 ? Dims() : Dims{std::ssize(scales)};
  return translation.add(op,
                         {id, translation.constant(Constant::of(dims, scales)),
                          translation.constant(Constant::of(dims, zeros))},
                         {{"axis", axis}});
}

ValueId addQuantization(Translation& translation, ValueId id, const Int8Grid& grid, int64_t axis) {
  const ValueId steps = addGridNode(translation, "QuantizeLinear", id, grid, axis);
  if (grid.lowest <= INT8_MIN && grid.highest >= INT8_MAX) {
    return steps;
  }
  return translation.add("Clip", {steps, translation.scalar(kInt8, grid.lowest),
                                  translation.scalar(kInt8, grid.highest)});
}

int64_t channelAxis(const Translation& translation) {
  return translation.layout(0) == Layout::Nhwc ? -1 : 1;
}

struct Int8Layer {
  Int8Grid input;
  Int8Grid output;
  ValueId weights;
  ValueId bias;
};

/// The older form scales its integer sums straight to the output's integers.
Int8Layer readOldInt8Layer(Translation& translation, const LayerWeights& stored,
                           const schema::Int8Parameters& table, const Dims& dims) {
  requireSupported(table.zero() == 0 && table.output_zero() == 0,
                   "zero points are not supported with an int32 bias");
  const Reals scales = copyOfFloats(translation, table.scales());
  require(sizeOfList(table.bias()) == std::ssize(scales), "its biases and scales differ in number");
  Reals bias = scales;
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    bias[channel] *= static_cast<float>(elementsOf(table.bias())[channel]);
  }
  const Constant integers = stored.coded != nullptr && stored.weights->size() > 0
                                ? stored.integerWeights(translation.source())
                                : Constant(kInt8, {sizeOfList(table.weights())},
                                           translation.source().view(bytesOf(table.weights())));
  return {{{1}, {0}},
          gridOfTable(table, {1}, {0}),
          addScaledWeights(translation, integers, scales, dims),
          translation.constant(Constant::of({std::ssize(bias)}, bias))};
}

Int8Layer readInt8Layer(Translation& translation, const schema::Convolution& layer,
                        const schema::Int8Parameters& table) {
  const Dims dims = convolutionWeightDims(*layer.window());
  require(std::min({dims[0], dims[2], dims[3]}) > 0,
          "its channels and kernel sizes must be positive");
  const LayerWeights stored = LayerWeights::of(translation, layer);
  if (sizeOfList(table.bias()) > 0 && sizeOfList(table.scales()) > 0) {
    return readOldInt8Layer(translation, stored, table, dims);
  }
  if (stored.coded == nullptr) {
    fail(ErrorCode::kInvalidModel, "it has no scales");
  }
  const ValueId weights =
      stored.weights->size() == 0
          ? addScaledWeights(translation,
                             {kInt8,
                              {sizeOfList(table.weights())},
                              translation.source().view(bytesOf(table.weights()))},
                             copyOfFloats(translation, stored.coded->scales()), dims)
          : stored.addWeights(translation, dims);
  Int8Layer result{
      {{stored.coded->input_scale()}, {static_cast<float>(table.zero())}},
      gridOfTable(table, {stored.coded->output_scale()}, {static_cast<float>(table.output_zero())}),
      weights,
      stored.addBias(translation)};
  const std::optional<Int8Grid> input = notedGrid(translation, translation.op().inputs());
  const std::optional<Int8Grid> output = notedGrid(translation, translation.op().outputs());
  if (input && output) {
    result.input = *input;
    result.output = *output;
  }
  return result;
}

Outputs translateInt8Convolution(Translation& translation) {
  const auto& stored = translation.parameters<schema::Convolution>();
  const schema::Int8Parameters* table = stored.int8_parameters();
  if (table == nullptr) {
    fail(ErrorCode::kInvalidModel, "its int8 parameters are missing");
  }
  requireSupported(translation.inputCount() == 1, "more than one input is not supported");
  return {translation.onImage([&](ValueId image) {
    const Int8Layer layer = readInt8Layer(translation, stored, *table);
    const ValueId real = addGridNode(translation, "DequantizeLinear", image, layer.input, 1);
    const ValueId result = addConvolution(translation, real, layer.weights, layer.bias);
    return table->output_type() == schema::ElementType::Float32
               ? result
               : addQuantization(translation, result, layer.output, 1);
  })};
}

Outputs translateFloatToInt8(Translation& translation) {
  requireSupported(translation.inputCount() == 1, "it must have exactly one input");
  return {addQuantization(translation, translation.input(0), conversionGrid(translation, true),
                          channelAxis(translation))};
}

Outputs translateInt8ToFloat(Translation& translation) {
  requireSupported(translation.inputCount() == 1, "it must have exactly one input");
  return {addGridNode(translation, "DequantizeLinear", translation.input(0),
                      conversionGrid(translation, false), channelAxis(translation))};
}

}  // namespace

std::span<const Translator> convolutionTranslators() {
  static constexpr Translator kTranslators[] = {
      {OpType::ConvInt8, translateInt8Convolution},
      {OpType::Convolution, translateConvolution},
      {OpType::ConvolutionDepthwise, translateConvolution},
      {OpType::Deconvolution, translateDeconvolution},
      {OpType::DeconvolutionDepthwise, translateDeconvolution},
      {OpType::DepthwiseConvInt8, translateInt8Convolution},
      {OpType::FloatToInt8, translateFloatToInt8},
      {OpType::Int8ToFloat, translateInt8ToFloat},
  };
  return kTranslators;
}

}  // namespace linnet::mnn
