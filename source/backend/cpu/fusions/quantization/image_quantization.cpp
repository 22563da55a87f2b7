/// Quantises an image's planes and interleaves them in one step, in place of a QuantizeBytes and a
/// Transpose before the first convolution. Each pixel is padded to four bytes, which is what one
/// step of an integer dot product takes.
#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "backend/cpu/product/product_node.h"
#include "ops/conv/window.h"
#include "ops/movement/transpose.h"

namespace linnet::cpu {
namespace {

/// QuantizeBytes from [N, C, ...] to [N, ..., kPixelChannels], padded with the zero point.
constexpr std::string_view kQuantizePlanes = "QuantizePlanes";
constexpr int64_t kPixelChannels = kernels::QuantizedKernels::kPixelBytes;

void quantizePlanesTypes(ShapeContext& context) {
  context.setType(0, kUInt8);
}

void quantizePlanesShapes(ShapeContext& context) {
  SymbolicShape shape = channelsLastShape(context.shape(0));
  unify(shape.back(), context.attributes().integer("channels"), "the input's channels");
  shape.back() = kPixelChannels;
  context.setShape(0, shape);
}

/// The added channels hold the input's zero point, so their weights do not matter. An image of one
/// channel is left alone: it needs no interleaving, and padding would quadruple its work.
void quantizeImageDirectly(NodeRewriter& rewriter, const Node& conv) {
  const Node* transpose = rewriter.producer(conv.inputs[0], "Transpose");
  const Node* quantize =
      transpose != nullptr ? rewriter.producer(transpose->inputs[0], kQuantizeBytes) : nullptr;
  const Constant weights = *rewriter.graph().constant(conv.inputs[kProductWeights]);
  Dims dims = weights.dims();
  const int64_t channels = dims[1];
  if (quantize == nullptr || channels < 2 || channels > kPixelChannels ||
      conv.attributes.integer("group", 1) != 1 ||
      !permutesAs(transpose, toChannelsLast(dims.size()))) {
    return;
  }
  const int64_t taps = elementCount(dims, 2, dims.size());
  dims[1] = kPixelChannels;
  std::vector<std::byte> padded(elementCount(dims));
  for (int64_t filter = 0; filter < dims[0]; ++filter) {
    std::copy_n(weights.data() + filter * channels * taps, channels * taps,
                padded.begin() + filter * kPixelChannels * taps);
  }
  Attributes attributes = quantize->attributes;
  attributes.set("channels", channels);
  std::vector<ValueId> inputs = conv.inputs;
  inputs[kProductInput] = rewriter.add(kQuantizePlanes, quantize->inputs, attributes);
  inputs[kProductWeights] = rewriter.constant({weights.type(), dims, Blob::copyOf(padded)});
  rewriter.substitute(conv.outputs[0], rewriter.add(conv.op, inputs, conv.attributes));
}

void quantizeImages(Graph& graph, const PassContext& context) {
  NodeRewriter rewriter(graph, context.operators);
  rewriter.sweep([&](const Node& node) {
    if (node.op == kQuantizedConv) {
      quantizeImageDirectly(rewriter, node);
    }
  });
}

Task planQuantizePlanes(Context& context) {
  const Dims& dims = context.input(0).dims;
  const int64_t planes = dims[1];
  const int64_t pixels = elementCount(dims, 2, dims.size());
  const Loop loop{.count = dims[0] * pixels,
                  .grain = 64,  // Threads then share no cache line of the output.
                  .flopsPerItem = 8 * kPixelChannels,
                  .bytesPerItem = (sizeof(float) + 1) * kPixelChannels};
  const ByteScale bytes = ByteScale::of(context.node());
  return [=, &kernels = context.kernels().quantized](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      while (begin < end) {
        const int64_t count = std::min(end - begin, pixels - begin % pixels);
        kernels.quantizePlanes(
            run.input<float>(0) + begin / pixels * planes * pixels + begin % pixels, planes, pixels,
            count, bytes.scale, static_cast<int32_t>(bytes.zeroPoint),
            run.output<uint8_t>(0) + begin * kPixelChannels);
        begin += count;
      }
    });
  };
}

}  // namespace

void addImageQuantization(CreatorRegistry& registry) {
  registry.addPass(PassStage::kQuantizedFusion, quantizeImages);
  registry.define(kQuantizePlanes, {.types = quantizePlanesTypes, .shapes = quantizePlanesShapes});
  registry.add(kQuantizePlanes, {.plan = planQuantizePlanes});
}

}  // namespace linnet::cpu
