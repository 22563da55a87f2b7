#include "backend/cpu/ops/conv/channel_window.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "backend/cpu/fusions/quantization/byte_operators.h"
#include "backend/cpu/kernels/integer_depthwise.h"
#include "backend/cpu/kernels/window.h"
#include "base/arithmetic.h"

namespace linnet::cpu {

ChannelWindow::ChannelWindow(const Context& context, const NodeLayer& layer, const Operand& input)
    : kernels_(&context.kernels()),
      convolves_(context.hasInput(layer.input(kProductWeights))),
      geometry_(convolves_
                    ? ConvGeometry::ofConv(input, context.input(layer.input(kProductWeights)).dims,
                                           layer.attributes)
                    : ConvGeometry::ofPool(input, layer.attributes)),
      vectorChannels_(kernels_->lanes * sizeOf(kFloat32) / sizeOf(input.type)) {}

template <typename KernelRow>
KernelRow ChannelWindow::kernelRow(const Row& row) const {
  const WindowAxis& width = geometry_.width();
  return {.inputWidth = width.input,
          .inputStride = row.inputStride,
          .kernelWidth = width.kernel,
          .stride = width.stride,
          .dilation = width.dilation,
          .padBefore = width.padBefore,
          .channels = row.channels,
          .output = static_cast<decltype(KernelRow::output)>(row.output),
          .outputWidth = width.output,
          .outputStride = row.outputStride};
}

namespace {

/// A window that lies wholly in the padding averages to zero.
float reciprocalCount(int64_t count) {
  return count > 0 ? 1 / static_cast<float>(count) : 0;
}

/// How many pixels of a row take a few tenths of a millisecond.
int64_t stretchWidthOf(const ConvGeometry& geometry, int64_t lanes) {
  constexpr int64_t kStretchVectors = int64_t{1} << 18;
  const int64_t vectors = ceilDivide(std::max<int64_t>(geometry.outputChannels, 1), lanes);
  return ceilDivide(ceilDivide(kStretchVectors, vectors), geometry.total(&WindowAxis::kernel));
}

class FloatWindow final : public ChannelWindow {
 public:
  FloatWindow(Context& context, const NodeLayer& layer, const Operand& input);

  const char* name() const override {
    return !convolves_ ? "pool" : filter_.groupWidth > 1 ? "narrow groups" : "depthwise";
  }
  void compute(const RunContext& run, const Row& row, int worker) const override;

 private:
  enum class Reduction { kMax, kAverage, kSum };

  void packFilter(Context& context, const NodeLayer& layer);
  void computeStretch(const RunContext& run, const Row& row, const kernels::WindowRow& stretch,
                      int64_t firstColumn) const;

  int64_t stretchWidth_;  ///< A longer row is cut up, so that it can be cancelled.
  int biasInput_;
  kernels::DepthwiseFilter filter_;
  PackedWeightsPtr weights_;
  Reduction reduction_ = Reduction::kMax;
  bool countsPadding_ = false;
  std::vector<float> columnFactors_;
};

FloatWindow::FloatWindow(Context& context, const NodeLayer& layer, const Operand& input)
    : ChannelWindow(context, layer, input),
      stretchWidth_(stretchWidthOf(geometry_, kernels_->lanes)),
      biasInput_(layer.input(kProductBias)) {
  if (convolves_) {
    filter_.activation = fusedActivation(layer.attributes);
    packFilter(context, layer);
    return;
  }
  reduction_ =
      static_cast<Reduction>(layer.attributes.choice("reduction", {"max", "average", "sum"}));
  countsPadding_ = layer.attributes.flag("count_include_pad");
  const WindowAxis& width = geometry_.width();
  for (int64_t x = 0; reduction_ != Reduction::kMax && x < width.output; ++x) {
    const WindowAxis::Taps taps = width.tapsInside(x);
    const int64_t count = countsPadding_ ? width.paddedTapCount(x) : taps.end - taps.begin;
    columnFactors_.push_back(reduction_ == Reduction::kSum ? 1 : reciprocalCount(count));
  }
}

void FloatWindow::packFilter(Context& context, const NodeLayer& layer) {
  const int64_t lanes = kernels_->lanes;
  const int64_t channels = geometry_.outputChannels;
  const int64_t taps = geometry_.total(&WindowAxis::kernel);
  const int64_t depth = geometry_.depth();
  filter_.vectorStride = depth * lanes;
  filter_.groupWidth = channels / geometry_.groups;

  // It is a matrix of depth by channels, in panels of one vector.
  PackRequest request;
  request.sources = {context.takeConstant(layer.input(kProductWeights))->blob()};
  if (const Constant* scales = context.takeConstant(layer.input(kProductScale))) {
    request.sources.push_back(scales->blob());
  }
  request.recipe =
      concat("depthwise ", taps, "x", filter_.groupWidth, "x", channels, " lanes ", lanes);
  request.bytes = byteSize(kFloat32, depth * roundUp(channels, lanes));
  request.fill = [=, sources = request.sources, pack = chooseKernel(context.settings(), {})->pack](
                     std::byte* packed, int64_t) {
    for (int64_t first = 0; first < channels; first += lanes) {
      kernels::Weights weights{.values = {.data = sources[0]->address(),
                                          .offset = first * depth,
                                          .depthStride = 1,
                                          .columnStride = depth},
                               .taps = depth > taps ? taps : 1};
      if (sources.size() > 1) {
        weights.scales = reinterpret_cast<const float*>(sources[1]->aligned(sizeof(float))) + first;
      }
      pack(weights, {.depth = depth}, std::min(lanes, channels - first),
           packed + first * depth * sizeof(float));
    }
  };
  weights_ = context.pack(std::move(request));
}

void FloatWindow::compute(const RunContext& run, const Row& row, int /*worker*/) const {
  auto stretch = kernelRow<kernels::WindowRow>(row);
  stretch.inputRows = reinterpret_cast<const float* const*>(row.lines);
  stretch.inputRowCount = row.lineCount;
  const int64_t width = stretch.outputWidth;
  for (int64_t x = 0; x < width; x += stretchWidth_) {
    if (x > 0) {
      run.workers().checkCancelled();
      stretch.padBefore -= stretchWidth_ * stretch.stride;
      stretch.output += stretchWidth_ * stretch.outputStride;
    }
    stretch.outputWidth = std::min(stretchWidth_, width - x);
    computeStretch(run, row, stretch, x);
  }
}

void FloatWindow::computeStretch(const RunContext& run, const Row& row,
                                 const kernels::WindowRow& stretch, int64_t firstColumn) const {
  if (convolves_) {
    kernels::DepthwiseFilter filter = filter_;
    const int64_t lanes = kernels_->lanes;
    filter.weights = weights_->data<float>() + row.firstChannel / lanes * filter.vectorStride +
                     row.firstTap * stretch.kernelWidth * filter.groupWidth * lanes;
    if (const auto* bias = run.input<float>(biasInput_)) {
      filter.bias = bias + row.firstChannel;
    }
    kernels_->window.convolveRow(stretch, filter);
  } else if (reduction_ == Reduction::kMax) {
    kernels_->window.maxRow(stretch);
  } else {
    const int64_t lines = countsPadding_ ? row.paddedLines : row.lineCount;
    kernels_->window.sumRow(stretch, reduction_ == Reduction::kSum ? 1 : reciprocalCount(lines),
                            columnFactors_.data() + firstColumn);
  }
}

/// The constant inputs of a depthwise convolution of bytes.
struct DepthwiseConstants {
  DepthwiseConstants(Context& context, const NodeLayer& layer)
      : weights(*context.takeConstant(layer.input(kProductWeights))),
        scales(*context.takeConstant(layer.input(kProductScale))) {
    if (const Constant* given = context.takeConstant(layer.input(kProductBias))) {
      bias = *given;
    }
    if (const Constant* given = context.takeConstant(layer.input(kWeightZeroPoints))) {
      zeroPoints = *given;
    }
  }

  std::vector<BlobPtr> blobs() const {
    std::vector<BlobPtr> all{weights.blob(), scales.blob()};
    for (const auto* optional : {&bias, &zeroPoints}) {
      if (*optional) {
        all.push_back((*optional)->blob());
      }
    }
    return all;
  }

  /// The weights less their zero points.
  std::vector<int16_t> centredWeights() const {
    std::vector<int16_t> centred(weights.count());
    const int64_t taps = std::ssize(centred) / scales.count();
    for (int64_t index = 0; index < std::ssize(centred); ++index) {
      const int64_t zeroPoint = (zeroPoints ? zeroPoints->integer(index / taps) : 0) +
                                (weights.type() == kUInt8 ? 128 : 0);
      centred[index] = static_cast<int16_t>(weights.integer(index) - zeroPoint);
    }
    return centred;
  }

  Constant weights;
  Constant scales;
  std::optional<Constant> bias;
  std::optional<Constant> zeroPoints;
};

/// Its kernels read the padding like any other pixels: the zero point, or for a maximum 0.
class ByteWindow final : public ChannelWindow {
 public:
  ByteWindow(Context& context, const NodeLayer& layer, const Operand& input);

  const char* name() const override { return convolves_ ? "int8 depthwise" : "pool"; }
  void compute(const RunContext& run, const Row& row, int worker) const override;

 private:
  void packFilter(Context& context, const NodeLayer& layer);

  uint8_t padding_ = 0;
  std::vector<uint8_t> paddingLine_;
  Scratch<const uint8_t*> lines_;
  const kernels::IntegerDepthwiseKernels* depthwise_ = nullptr;
  PackedWeightsPtr filter_;
  int64_t vectorBytes_ = 0;  ///< Of the packed filter.
  kernels::ByteRange range_;
};

ByteWindow::ByteWindow(Context& context, const NodeLayer& layer, const Operand& input)
    : ChannelWindow(context, layer, input),
      lines_(context.workerScratch<const uint8_t*>(geometry_.height().kernel)) {
  if (convolves_) {
    padding_ = static_cast<uint8_t>(context.integers(layer.input(kInputZeroPoint)).at(0));
    range_ = byteRangeOf(layer.attributes);
    packFilter(context, layer);
  }
  // A chain may round a pixel up to whole vectors.
  const int64_t pixelBytes = roundUp(geometry_.inputPixelStride, vectorChannels_);
  if (geometry_.height().readsPadding()) {
    paddingLine_.assign(checkedMultiply(geometry_.width().input, pixelBytes), padding_);
  }
}

void ByteWindow::packFilter(Context& context, const NodeLayer& layer) {
  const DepthwiseConstants constants(context, layer);
  depthwise_ = constants.zeroPoints ? &kernels_->wideDepthwise : &kernels_->integerDepthwise;
  const kernels::IntegerFilter shape{.inputZeroPoint = padding_,
                                     .channels = geometry_.inputChannels,
                                     .height = geometry_.height().kernel,
                                     .width = geometry_.width().kernel};
  const int64_t bytes = depthwise_->packedBytes(shape);
  vectorBytes_ = bytes / ceilDivide(shape.channels, vectorChannels_);
  filter_ = context.pack(
      {.sources = constants.blobs(),
       .recipe = concat("int8 depthwise ", kernels_->integerName, " ", constants.weights.type(),
                        " ", constants.weights.dims(), " from ", shape.inputZeroPoint, " bias ",
                        int{constants.bias.has_value()}),
       .bytes = bytes,
       .fill = [constants, shape, pack = depthwise_->pack](std::byte* target, int64_t) {
         const std::vector<int16_t> weights = constants.centredWeights();
         kernels::IntegerFilter filter = shape;
         filter.weights = weights.data();
         filter.bias = constants.bias ? constants.bias->values<int32_t>().data() : nullptr;
         filter.scales = constants.scales.values<float>().data();
         pack(filter, target);
       }});
}

void ByteWindow::compute(const RunContext& run, const Row& row, int worker) const {
  auto bytes = kernelRow<kernels::ByteWindowRow>(row);
  bytes.kernelHeight = geometry_.height().kernel;
  bytes.padding = padding_;
  const uint8_t** lines = run.scratch(lines_, worker);
  for (int64_t tap = 0; tap < bytes.kernelHeight; ++tap) {
    const int64_t line = tap - row.firstTap;
    lines[tap] = line >= 0 && line < row.lineCount ? static_cast<const uint8_t*>(row.lines[line])
                                                   : paddingLine_.data();
  }
  bytes.inputRows = lines;
  if (convolves_) {
    depthwise_->convolveRow(
        bytes, filter_->data<std::byte>() + row.firstChannel / vectorChannels_ * vectorBytes_,
        range_);
  } else {
    kernels_->quantized.maxRow(bytes);
  }
}

}  // namespace

std::shared_ptr<const ChannelWindow> ChannelWindow::of(Context& context, const NodeLayer& layer,
                                                       const Operand& input) {
  if (input.type == kFloat32) {
    return std::make_shared<const FloatWindow>(context, layer, input);
  }
  return std::make_shared<const ByteWindow>(context, layer, input);
}

}  // namespace linnet::cpu
