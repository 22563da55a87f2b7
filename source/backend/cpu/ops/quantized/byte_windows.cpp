/// Windows over each channel on its own: depthwise convolutions and pools.

#include <algorithm>

#include "backend/cpu/kernels/integer_depthwise.h"
#include "backend/cpu/ops/quantized/quantized_plans.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// Hands the rows of a node's output to the threads.
class ByteWindow {
 public:
  ByteWindow(Context& context, const ConvGeometry& geometry, uint8_t padding)
      : geometry_(geometry),
        padding_(padding),
        lineBytes_(geometry.width().input * geometry.inputChannels),
        paddingLine_(geometry.readsPadding() ? lineBytes_ : 0, padding),
        inputRows_(context.workerScratch<const uint8_t*>(geometry.height().kernel)) {}

  void forEachRow(const RunContext& run,
                  FunctionRef<void(const kernels::ByteWindowRow&)> body) const;

 private:
  ConvGeometry geometry_;
  uint8_t padding_;
  int64_t lineBytes_;
  std::vector<uint8_t> paddingLine_;
  Scratch<const uint8_t*> inputRows_;
};

void ByteWindow::forEachRow(const RunContext& run,
                            FunctionRef<void(const kernels::ByteWindowRow&)> body) const {
  const WindowAxis& height = geometry_.height();
  const WindowAxis& width = geometry_.width();
  const int64_t outputBytes = width.output * geometry_.inputChannels;
  const Loop loop{
      .count = geometry_.images * height.output,
      .flopsPerItem = static_cast<double>(outputBytes) * static_cast<double>(geometry_.depth()),
      .bytesPerItem = static_cast<double>(outputBytes + lineBytes_)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    const uint8_t** inputRows = run.scratch(inputRows_, worker);
    kernels::ByteWindowRow row{.inputRows = inputRows,
                               .kernelHeight = height.kernel,
                               .inputWidth = width.input,
                               .padding = padding_,
                               .kernelWidth = width.kernel,
                               .stride = width.stride,
                               .dilation = width.dilation,
                               .padBefore = width.padBefore,
                               .channels = geometry_.inputChannels,
                               .outputWidth = width.output};
    for (int64_t line = begin; line < end; ++line) {
      const uint8_t* image =
          run.input<uint8_t>(0) + line / height.output * height.input * lineBytes_;
      for (int64_t tap = 0; tap < height.kernel; ++tap) {
        const int64_t y = height.start(line % height.output) + tap * height.dilation;
        inputRows[tap] = y >= 0 && y < height.input ? image + y * lineBytes_ : paddingLine_.data();
      }
      row.output = run.output<uint8_t>(0) + line * outputBytes;
      body(row);
    }
  });
}

/// The constant inputs of a depthwise convolution.
struct DepthwiseConstants {
  explicit DepthwiseConstants(Context& context)
      : weights(*context.takeConstant(kProductWeights)),
        scales(*context.takeConstant(kProductScale)) {
    if (const Constant* given = context.takeConstant(kProductBias)) {
      bias = *given;
    }
    if (const Constant* given = context.takeConstant(kWeightZeroPoints)) {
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

ConvGeometry averagePoolGeometry(const Context& context) {
  const Operand& input = context.input(0);
  if (context.attributes().has("kernel_shape")) {
    return ConvGeometry::ofPool(input, context.attributes());
  }
  const int64_t pixels = elementCount(input.dims, 1, input.rank() - 1);
  return {.images = input.dims[0],
          .inputChannels = input.dims.back(),
          .axes = {WindowAxis{}, WindowAxis{.input = pixels, .kernel = pixels}}};
}

}  // namespace

Task planQuantizedDepthwise(Context& context, const ConvGeometry& geometry) {
  const DepthwiseConstants constants(context);
  const kernels::Kernels& kernels = context.kernels();
  const auto& depthwise = constants.zeroPoints ? kernels.wideDepthwise : kernels.integerDepthwise;
  const Integers zeroPoint = context.integers(kInputZeroPoint);
  const kernels::IntegerFilter shape{.inputZeroPoint = static_cast<int32_t>(zeroPoint.at(0)),
                                     .channels = geometry.inputChannels,
                                     .height = geometry.height().kernel,
                                     .width = geometry.width().kernel};
  const PackedWeightsPtr packed = context.pack(
      {.sources = constants.blobs(),
       .recipe = concat("int8 depthwise ", kernels.integerName, " ", constants.weights.type(), " ",
                        constants.weights.dims(), " from ", shape.inputZeroPoint, " bias ",
                        int{constants.bias.has_value()}),
       .bytes = depthwise.packedBytes(shape),
       .fill = [constants, shape, &depthwise](std::byte* target, int64_t) {
         const std::vector<int16_t> weights = constants.centredWeights();
         kernels::IntegerFilter filter = shape;
         filter.weights = weights.data();
         filter.bias = constants.bias ? constants.bias->values<int32_t>().data() : nullptr;
         filter.scales = constants.scales.values<float>().data();
         depthwise.pack(filter, target);
       }});
  context.describe("int8 depthwise", geometry.flops());
  return [packed, &depthwise, range = byteRangeOf(context.attributes()),
          window = ByteWindow(context, geometry, static_cast<uint8_t>(shape.inputZeroPoint))](
             const RunContext& run) {
    window.forEachRow(run, [&](const kernels::ByteWindowRow& row) {
      depthwise.convolveRow(row, packed->data<std::byte>(), range);
    });
  };
}

Task planQuantizedMaxPool(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  const ByteWindow window(context, ConvGeometry::ofPool(context.input(0), context.attributes()), 0);
  return [window, maxRow = context.kernels().quantized.maxRow](const RunContext& run) {
    window.forEachRow(run, maxRow);
  };
}

Task planQuantizedAveragePool(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  const Attributes& attributes = context.attributes();
  const ConvGeometry geometry = averagePoolGeometry(context);
  const int64_t channels = geometry.inputChannels;
  const double taps =
      static_cast<double>(geometry.height().kernel) * static_cast<double>(geometry.width().kernel);
  requireSupported(taps * UINT8_MAX <= INT32_MAX, "the sum of so large a window overflows 32 bits");
  const int64_t width = roundUp(channels, context.kernels().lanes);
  const auto sums = context.workerScratch<int32_t>(width);
  const auto scales = context.workerScratch<float>(channels);
  const Loop loop{.count = context.output(0).count() / channels,
                  .flopsPerItem = 4 * taps * static_cast<double>(width)};
  return [=, &kernels = context.kernels().quantized, range = byteRangeOf(attributes),
          zeroPoint = attributes.integer("zero_point"), factor = attributes.real("factor", 1),
          countsPadding = attributes.flag("count_include_pad")](const RunContext& run) {
    const WindowAxis& down = geometry.height();
    const WindowAxis& across = geometry.width();
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      int32_t* total = run.scratch(sums, worker);
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        const int64_t x = pixel % across.output;
        const int64_t y = pixel / across.output % down.output;
        const int64_t image = pixel / across.output / down.output;
        const WindowAxis::Taps rows = down.tapsInside(y);
        const WindowAxis::Taps columns = across.tapsInside(x);
        const int64_t inside = (rows.end - rows.begin) * (columns.end - columns.begin);
        std::fill_n(total, width, static_cast<int32_t>(-inside * zeroPoint));
        for (int64_t tap = rows.begin; tap < rows.end && inside > 0; ++tap) {
          const int64_t first =
              (image * down.input + down.start(y) + tap * down.dilation) * across.input +
              across.start(x) + columns.begin * across.dilation;
          kernels.sumPixels(run.input<uint8_t>(0) + first * channels, columns.end - columns.begin,
                            across.dilation * channels, channels, total);
        }
        const int64_t count =
            countsPadding ? down.paddedTapCount(y) * across.paddedTapCount(x) : inside;
        std::fill_n(run.scratch(scales, worker), channels,
                    factor / static_cast<float>(std::max<int64_t>(count, 1)));
        kernels.requantize(
            {total, width}, run.scratch(scales, worker), nullptr,
            {run.output<uint8_t>(0) + pixel * channels, channels, 1, channels, range});
      }
    });
  };
}

}  // namespace linnet::cpu
