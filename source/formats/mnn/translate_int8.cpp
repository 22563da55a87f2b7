#include <algorithm>
#include <iterator>

#include "formats/mnn/calibration.h"
#include "formats/mnn/convolution.h"
#include "formats/mnn/layer_weights.h"
#include "formats/mnn/translators.h"

namespace linnet::mnn {
namespace {

/// How int8 stands for real numbers, with one entry or one for each channel.
struct Int8Grid {
  Reals scales;
  Reals zeros;
  float lowest = INT8_MIN;
  float highest = INT8_MAX;
};

Reals copyOfFloats(const Translation& translation, const flatbuffers::Vector<float>* list) {
  translation.store().countCopy(std::ssize(bytesOf(list)));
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
                                ? stored.integerWeights(translation.store())
                                : Constant(kInt8, {sizeOfList(table.weights())},
                                           translation.store().view(bytesOf(table.weights())));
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
                              translation.store().view(bytesOf(table.weights()))},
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

}  // namespace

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

}  // namespace linnet::mnn
