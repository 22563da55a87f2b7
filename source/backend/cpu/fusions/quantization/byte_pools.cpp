/// Pools from bytes to bytes. A maximum keeps its input's scale, so unsigned_bytes.cpp makes those.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "backend/cpu/ops/conv/conv_geometry.h"
#include "backend/cpu/ops/conv/lone_window.h"
#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"
#include "ops/pool/pooling.h"

namespace linnet::cpu {
namespace {

/// The executions slide a window down and across, and no further.
constexpr int kMostWindowAxes = 2;

void bytePoolShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  if (context.attributes().has("kernel_shape")) {
    shape = poolOutputShape(shape, context.attributes());
  } else {
    shape =
        withOnePixel(context.attributes().flag("planar_input") ? channelsLastShape(shape) : shape);
  }
  context.setShape(0, shape);
}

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

void requireSummable(double taps) {
  requireSupported(taps * UINT8_MAX <= INT32_MAX, "the sum of so large a window overflows 32 bits");
}

/// The average of each plane of an input that is [N, C, ...].
Task planPlaneAverages(Context& context) {
  const Attributes& attributes = context.attributes();
  const int64_t pixels = elementCount(context.input(0).dims, 2, context.input(0).rank());
  requireSummable(static_cast<double>(pixels));
  const int64_t lanes = context.kernels().lanes;
  const auto sums = context.workerScratch<int32_t>(lanes);
  const float scale =
      attributes.real("factor", 1) / static_cast<float>(std::max<int64_t>(pixels, 1));
  const Loop loop{.count = context.output(0).count(), .bytesPerItem = static_cast<double>(pixels)};
  return [=, &kernels = context.kernels().quantized,
          requantization = kernels::Requantization{byteRangeOf(attributes)},
          start = static_cast<int32_t>(-pixels * attributes.integer("zero_point"))](
             const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
      int32_t* total = run.scratch(sums, worker);
      for (int64_t plane = begin; plane < end; ++plane) {
        std::fill_n(total, lanes,
                    start + kernels.sum(run.input<uint8_t>(0) + plane * pixels, pixels));
        kernels.finishSums({total, lanes}, 1, 1,
                           {.output = run.output<uint8_t>(0) + plane,
                            .type = kUInt8,
                            .scales = &scale,
                            .requantization = &requantization});
      }
    });
  };
}

Task planQuantizedAveragePool(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  if (context.attributes().flag("planar_input")) {
    return planPlaneAverages(context);
  }
  const Attributes& attributes = context.attributes();
  const ConvGeometry geometry = averagePoolGeometry(context);
  const int64_t channels = geometry.inputChannels;
  const double taps =
      static_cast<double>(geometry.height().kernel) * static_cast<double>(geometry.width().kernel);
  requireSummable(taps);
  const int64_t width = roundUp(channels, context.kernels().lanes);
  const auto sums = context.workerScratch<int32_t>(width);
  const auto scales = context.workerScratch<float>(channels);
  const Loop loop{.count = context.output(0).count() / channels,
                  .flopsPerItem = 4 * taps * static_cast<double>(width)};
  return [=, &kernels = context.kernels().quantized,
          requantization = kernels::Requantization{byteRangeOf(attributes)},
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
        kernels.finishSums({total, width}, 1, channels,
                           {.output = run.output<uint8_t>(0) + pixel * channels,
                            .type = kUInt8,
                            .scales = run.scratch(scales, worker),
                            .requantization = &requantization});
      }
    });
  };
}

}  // namespace

bool suitsByteMaxPool(const Node& node) {
  const std::span<const int64_t> kernel = node.attributes.integers("kernel_shape");
  if (node.op != "MaxPool" || node.output(1) != kNoValue || kernel.empty() ||
      kernel.size() > kMostWindowAxes) {
    return false;
  }
  // A window that lay wholly in the padding would have no byte to give.
  const Window window(node.attributes, static_cast<int>(kernel.size()));
  for (int axis = 0; axis < std::ssize(kernel); ++axis) {
    if (std::max(window.padsBefore[axis], window.padsAfter[axis]) >= kernel[axis]) {
      return false;
    }
  }
  return true;
}

void fuseQdqAverage(NodeRewriter& rewriter, const Node& node) {
  const auto sink = ByteSink::of(rewriter, node.outputs[0]);
  const auto input = ByteSource::of(rewriter, node.inputs[0]);
  const int rank = rewriter.graph().rank(node.inputs[0]).value_or(0);
  if (!sink || !input || rank < 3 || rank > kMostWindowAxes + 2) {
    return;
  }
  Attributes attributes = node.op == "AveragePool" ? node.attributes : Attributes();
  attributes.set("factor", input->scale.scale / sink->scale.scale);
  attributes.set("range", sink->range);
  attributes.set("zero_point", input->scale.zeroPoint);
  const ValueId bytes = unsignedBytes(rewriter, input->bytes);
  rewriter.substitute(sink->output, addWithChannelsLast(rewriter, kQuantizedAveragePool, rank,
                                                        {bytes}, attributes));
}

void addBytePools(CreatorRegistry& registry) {
  registry.define(kQuantizedMaxPool, {.shapes = bytePoolShapes});
  registry.add(kQuantizedMaxPool, {.plan = planLoneWindow});
  registry.define(kQuantizedAveragePool, {.shapes = bytePoolShapes});
  registry.add(kQuantizedAveragePool, {.plan = planQuantizedAveragePool});
}

}  // namespace linnet::cpu
