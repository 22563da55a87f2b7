/// Windows over each channel of bytes on its own, and the depthwise convolution that is one.

#include <algorithm>

#include "backend/cpu/kernels/integer_depthwise.h"
#include "backend/cpu/ops/quantized/byte_windows.h"
#include "backend/cpu/ops/quantized/quantized_plans.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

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

}  // namespace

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

}  // namespace linnet::cpu
