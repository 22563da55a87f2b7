#include "backend/cpu/ops/conv/channel_window.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "backend/cpu/fusions/quantization/byte_operators.h"
#include "backend/cpu/kernels/integer_depthwise.h"
#include "backend/cpu/ops/conv/depthwise_weights.h"
#include "backend/cpu/ops/pool/pool.h"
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

int64_t stretchWidth(int64_t steps, int64_t lanes) {
  constexpr int64_t kStretchVectors = int64_t{1} << 18;
  // Every tile of the kernels fits a multiple of this. A stretch may be 8 times as long for it.
  constexpr int64_t kWholeTiles = 56;
  const int64_t pixels =
      ceilDivide(kStretchVectors, ceilDivide(std::max<int64_t>(steps, 1), lanes));
  return pixels * 8 >= kWholeTiles ? roundUp(pixels, kWholeTiles) : pixels;
}

namespace {

/// What windows of floats have in common.
class FloatWindow : public ChannelWindow {
 protected:
  FloatWindow(const Context& context, const NodeLayer& layer, const Operand& input)
      : ChannelWindow(context, layer, input),
        stretchWidth_(
            stretchWidth(checkedMultiply(roundUp(geometry_.outputChannels, vectorChannels_),
                                         geometry_.total(&WindowAxis::kernel)),
                         vectorChannels_)) {}

  kernels::WindowRow floatRow(const Row& row) const {
    auto floats = kernelRow<kernels::WindowRow>(row);
    floats.inputRows = reinterpret_cast<const float* const*>(row.lines);
    floats.inputRowCount = row.lineCount;
    return floats;
  }

  int64_t stretchWidth_;
};

class FloatConvWindow final : public FloatWindow {
 public:
  FloatConvWindow(Context& context, const NodeLayer& layer, const Operand& input);

  const char* name() const override {
    return filter_.groupWidth > 1 ? "narrow groups" : "depthwise";
  }
  void prepare(const RunContext& run) const override { weights_.prepare(run); }
  void compute(const RunContext& run, const Row& row, int worker) const override;

 private:
  int biasInput_;
  DepthwiseWeights weights_;
  kernels::DepthwiseFilter filter_;
};

FloatConvWindow::FloatConvWindow(Context& context, const NodeLayer& layer, const Operand& input)
    : FloatWindow(context, layer, input), biasInput_(layer.input(kProductBias)) {
  const int64_t members = geometry_.inputChannels / geometry_.groups;
  const int64_t taps = geometry_.total(&WindowAxis::kernel);
  Integers order(taps * members);
  for (int64_t step = 0; step < std::ssize(order); ++step) {
    order[step] = step % members * taps + step / members;
  }
  weights_ = DepthwiseWeights(context, layer.input(kProductWeights), layer.input(kProductScale),
                              std::move(order), "by taps");
  filter_ = {.vectorStride = weights_.vectorStride(),
             .activation = fusedActivation(layer.attributes),
             .groupWidth = members,
             .multiplier = geometry_.outputChannels / geometry_.inputChannels};
  vectorChannels_ *= filter_.multiplier;
}

void FloatConvWindow::compute(const RunContext& run, const Row& row, int /*worker*/) const {
  kernels::DepthwiseFilter filter = filter_;
  const int64_t lanes = kernels_->lanes;
  filter.weights = weights_.data(run) + row.firstChannel / lanes * filter.vectorStride +
                   row.firstTap * geometry_.width().kernel * filter.groupWidth * lanes;
  if (const auto* bias = run.input<float>(biasInput_)) {
    filter.bias = bias + row.firstChannel;
  }
  forEachStretch(run, floatRow(row), stretchWidth_,
                 [&](const kernels::WindowRow& stretch, int64_t) {
                   kernels_->window.convolveRow(stretch, filter);
                 });
}

class FloatPoolWindow final : public FloatWindow {
 public:
  FloatPoolWindow(Context& context, const NodeLayer& layer, const Operand& input);

  const char* name() const override { return "pool"; }
  void compute(const RunContext& run, const Row& row, int worker) const override;

 private:
  PoolReduction reduction_;
  bool countsPadding_;
  std::vector<float> columnFactors_;
  bool poolsColumns_ = false;
  Scratch<float> pooledLine_;
};

FloatPoolWindow::FloatPoolWindow(Context& context, const NodeLayer& layer, const Operand& input)
    : FloatWindow(context, layer, input),
      reduction_(poolReduction(layer.attributes)),
      countsPadding_(layer.attributes.flag("count_include_pad")) {
  const WindowAxis& width = geometry_.width();
  const int64_t lines = geometry_.total(&WindowAxis::kernel) / width.kernel;
  if (width.kernel <= kernels::WindowRow::kMostHeldColumns && width.dilation == 1) {
    // With a stride few columns are shared, and the plain loop is faster if channels fill it.
    poolsColumns_ = width.stride == 1 || geometry_.outputChannels < 3 * vectorChannels_;
  } else if (paysToSeparate(lines, width.kernel, ceilDivide(width.input, width.output))) {
    poolsColumns_ = true;
    pooledLine_ =
        context.workerScratch<float>(checkedMultiply(width.input, geometry_.outputChannels));
  }
  if (reduction_ != PoolReduction::kMax) {
    columnFactors_ = poolFactors(width, layer.attributes);
  }
}

void FloatPoolWindow::compute(const RunContext& run, const Row& row, int worker) const {
  kernels::WindowRow whole = floatRow(row);
  whole.poolsColumns = poolsColumns_;
  whole.scratch = run.scratch(pooledLine_, worker);
  const int64_t lines = countsPadding_ ? row.paddedLines : row.lineCount;
  const float rowFactor = reduction_ == PoolReduction::kSum ? 1 : reciprocalCount(lines);
  forEachStretch(run, whole, stretchWidth_, [&](const kernels::WindowRow& stretch, int64_t x) {
    if (reduction_ == PoolReduction::kMax) {
      kernels_->window.maxRow(stretch);
    } else {
      kernels_->window.sumRow(stretch, rowFactor, columnFactors_.data() + x);
    }
  });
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

  int64_t windowLines_;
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
      windowLines_(geometry_.total(&WindowAxis::kernel) / geometry_.width().kernel),
      lines_(context.workerScratch<const uint8_t*>(windowLines_)) {
  if (convolves_) {
    padding_ = static_cast<uint8_t>(context.integers(layer.input(kInputZeroPoint)).at(0));
    range_ = byteRangeOf(layer.attributes);
    packFilter(context, layer);
  }
  // A chain may round a pixel up to whole vectors.
  const int64_t pixelBytes = roundUp(geometry_.inputPixelStride, vectorChannels_);
  if (std::any_of(geometry_.axes.begin(), geometry_.axes.end() - 1,
                  std::mem_fn(&WindowAxis::readsPadding))) {
    paddingLine_.assign(checkedMultiply(geometry_.width().input, pixelBytes), padding_);
  }
}

void ByteWindow::packFilter(Context& context, const NodeLayer& layer) {
  const DepthwiseConstants constants(context, layer);
  depthwise_ = constants.zeroPoints ? &kernels_->wideDepthwise : &kernels_->integerDepthwise;
  const kernels::IntegerFilter shape{.inputZeroPoint = padding_,
                                     .channels = geometry_.inputChannels,
                                     .height = windowLines_,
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
  bytes.kernelHeight = windowLines_;
  bytes.padding = padding_;
  const uint8_t** lines = run.scratch(lines_, worker);
  for (int64_t tap = 0; tap < bytes.kernelHeight; ++tap) {
    const int64_t line = tap - row.firstTap;
    const void* given = line >= 0 && line < row.lineCount ? row.lines[line] : nullptr;
    lines[tap] = given != nullptr ? static_cast<const uint8_t*>(given) : paddingLine_.data();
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
  if (input.type != kFloat32) {
    return std::make_shared<const ByteWindow>(context, layer, input);
  }
  if (context.hasInput(layer.input(kProductWeights))) {
    return std::make_shared<const FloatConvWindow>(context, layer, input);
  }
  return std::make_shared<const FloatPoolWindow>(context, layer, input);
}

}  // namespace linnet::cpu
