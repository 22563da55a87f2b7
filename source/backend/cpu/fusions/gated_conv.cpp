/// Merges the Mul that ends squeeze-and-excitation into the pointwise convolution after it. The
/// gate multiplies the pixels, as in the model: in the weights it could overflow or vanish.
#include <algorithm>
#include <optional>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/ops/conv/direct_conv.h"
#include "graph/use_index.h"

namespace linnet::cpu {
namespace {

/// A pointwise ChannelsLastConv with one more input: a factor for each image and channel of its
/// first, as [N, 1, 1, C].
constexpr std::string_view kGatedConv = "GatedConv";
constexpr int kGateInput = kProductInputCount;

void gatedConvShapes(ShapeContext& context) {
  const SymbolicShape expected = withOnePixel(context.shape(0));
  const SymbolicShape& gate = context.shape(kGateInput, expected.size());
  for (int axis = 0; axis < expected.size(); ++axis) {
    unify(gate[axis], expected[axis], "the gate and the input");
  }
  context.setShape(0, convLayerShape(context, 0, context.attributes(), context.shape(0)));
}

/// Whether `gate` has one value for each image and channel of `image`, which is all of `product`.
bool isChannelGate(const Graph& graph, ValueId gate, ValueId image, ValueId product) {
  const std::optional<SymbolicShape>& shape = graph.values[image].shape;
  return shape && graph.values[product].shape == shape &&
         graph.values[gate].shape == withOnePixel(*shape);
}

void fuseChannelGates(Graph& graph, const PassContext& /*context*/) {
  const UseIndex uses(graph);
  for (Node& conv : graph.nodes) {
    if (conv.op != kChannelsLastConv || !isPointwiseConv(graph, &conv)) {
      continue;
    }
    const Node* mul = uses.privateProducer(conv.inputs[0], "Mul");
    if (mul == nullptr || hasActivation(*mul)) {
      continue;
    }
    for (const int side : {0, 1}) {
      if (isChannelGate(graph, mul->inputs[side], mul->inputs[1 - side], mul->outputs[0])) {
        conv.op = kGatedConv;
        conv.inputs[0] = mul->inputs[1 - side];
        setInput(conv, kGateInput, mul->inputs[side]);
        break;
      }
    }
  }
}

class GatedConv {
 public:
  GatedConv(Context& context, const ConvGeometry& geometry);

  void operator()(const RunContext& run) const;

 private:
  /// Pixels are counted through all images.
  void gatePixels(const RunContext& run, int64_t begin, int64_t end, float* target) const;

  const kernels::ElementwiseKernels* elementwise_;
  int64_t imagePixels_;
  int64_t pixels_;
  int64_t channels_;
  int64_t inputStride_;
  int64_t gateStride_;
  DirectConv conv_;

  /// Where threads divide the pixels, each gates this many at a time into its own cache. Otherwise
  /// it is 0, and all are gated first.
  int64_t stripPixels_;
  Scratch<float> gated_;
};

GatedConv::GatedConv(Context& context, const ConvGeometry& geometry)
    : elementwise_(&context.kernels().elementwise),
      imagePixels_(geometry.total(&WindowAxis::output)),
      pixels_(geometry.images * imagePixels_),
      channels_(geometry.inputChannels),
      inputStride_(context.input(0).rowStride),
      gateStride_(context.input(kGateInput).rowStride),
      conv_(context, {context.attributes()}, geometry),
      stripPixels_(conv_.stripPixels()),
      gated_(stripPixels_ > 0 ? context.workerScratch<float>(stripPixels_ * channels_)
                              : context.scratch<float>(pixels_ * channels_)) {
  conv_.reserveForThreads(context);
  context.describe(concat(conv_.layout().kernel().name, " of gated pixels"), geometry.flops());
}

void GatedConv::gatePixels(const RunContext& run, int64_t begin, int64_t end, float* target) const {
  forEachGroup(begin, end, imagePixels_, [&](int64_t image, int64_t first, int64_t last) {
    const int64_t pixel = image * imagePixels_ + first;
    elementwise_->binary(
        {.inputs = {{.data = run.input<float>(0) + pixel * inputStride_, .rowStride = inputStride_},
                    {.data = run.input<float>(kGateInput) + image * gateStride_}},
         .output = target + (pixel - begin) * channels_,
         .outputStride = channels_,
         .rows = last - first,
         .columns = channels_},
        kernels::BinaryFunction::kMultiply);
  });
}

void GatedConv::operator()(const RunContext& run) const {
  if (stripPixels_ > 0) {
    run.parallelFor(conv_.pixelLoop(), [&](int64_t begin, int64_t end, int worker) {
      float* gated = run.scratch(gated_, worker);
      for (; begin < end; begin += stripPixels_) {
        const int64_t pixels = std::min(stripPixels_, end - begin);
        gatePixels(run, begin, begin + pixels, gated);
        conv_.computeFromCopy(run, reinterpret_cast<const std::byte*>(gated), begin, pixels,
                              worker);
      }
    });
    return;
  }
  float* gated = run.scratch(gated_);
  const Loop loop{.count = pixels_,
                  .bytesPerItem = 2 * sizeof(float) * static_cast<double>(channels_)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    gatePixels(run, begin, end, gated + begin * channels_);
  });
  conv_.run(run, reinterpret_cast<const std::byte*>(gated));
}

Task planGatedConv(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  Operand gated = context.input(0);
  gated.rowStride = gated.dims.back();
  return GatedConv(context, ConvGeometry::ofConv(gated, context.input(kProductWeights).dims,
                                                 context.attributes()));
}

}  // namespace

void addChannelGates(CreatorRegistry& registry) {
  registry.addPass(PassStage::kFusion, fuseChannelGates);
  registry.define(kGatedConv, {.inputs = {2, kGateInput + 1}, .shapes = gatedConvShapes});
  registry.add(kGatedConv, {.plan = planGatedConv, .stridedRows = true, .flushesDenormals = true});
}

}  // namespace linnet::cpu
