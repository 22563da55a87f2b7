/// A pointwise convolution whose input has a gate for each image and channel. The gate multiplies
/// whichever is smaller: the weights or the pixels of an image.
#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/ops/linear/dense_layer.h"
#include "backend/cpu/ops/linear/linear_plans.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

class GatedConv {
 public:
  GatedConv(Context& context, const ConvGeometry& geometry);

  void operator()(const RunContext& run) const;

 private:
  const float* gateOf(const RunContext& run, int64_t image) const {
    return run.input<float>(kConvGate) + image * gateStride_;
  }

  void gateWeights(const RunContext& run) const;
  void gatePixels(const RunContext& run) const;

  const kernels::ElementwiseKernels* elementwise_;
  int64_t images_;
  int64_t pixels_;
  int64_t channels_;
  int64_t inputStride_;
  int64_t gateStride_;
  DenseLayer layer_;
  Epilogue epilogue_;
  bool gatesWeights_;
  Scratch<float> gated_;
};

GatedConv::GatedConv(Context& context, const ConvGeometry& geometry)
    : elementwise_(&context.kernels().elementwise),
      images_(geometry.images),
      pixels_(geometry.total(&WindowAxis::output)),
      channels_(geometry.inputChannels),
      inputStride_(geometry.inputPixelStride),
      gateStride_(context.input(kConvGate).rowStride),
      layer_(context, {},
             {.depth = channels_, .columns = geometry.outputChannels, .runLength = channels_},
             {.blob = nullptr, .depthStride = 1, .columnStride = channels_}),
      epilogue_(context, {}, context.attributes()) {
  const PanelLayout& layout = layer_.layout();
  // Only plain panels can be scaled. Their rows are short, so each value costs about double.
  gatesWeights_ = layout.half() == nullptr && 2 * layout.columns() <= pixels_;
  gated_ = context.scratch<float>(
      checkedMultiply(images_, gatesWeights_ ? layout.size() : pixels_ * channels_));
  layer_.reserveForThreads(context, gatesWeights_ ? pixels_ : images_ * pixels_);
  epilogue_.allowInPlace(context);
  context.describe(concat(layer_.name(), gatesWeights_ ? " of gated weights" : " of gated pixels"),
                   geometry.flops());
}

void GatedConv::gateWeights(const RunContext& run) const {
  const PanelLayout& layout = layer_.layout();
  const Loop loop{
      .count = images_ * layout.panelCount(),
      .bytesPerItem = 2 * sizeof(float) * static_cast<double>(channels_ * layout.panelWidth())};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / layout.panelCount();
      const int64_t panel = item % layout.panelCount();
      const int64_t width = layout.strideOf(panel);
      elementwise_->binary(
          {.inputs = {{.data = layer_.weights(run) + layout.offsetOf(panel), .rowStride = width},
                      {.data = gateOf(run, image), .rowStride = 1, .step = 0}},
           .output = run.scratch(gated_) + image * layout.size() + layout.offsetOf(panel),
           .outputStride = width,
           .rows = channels_,
           .columns = width},
          kernels::BinaryFunction::kMultiply);
    }
  });
}

void GatedConv::gatePixels(const RunContext& run) const {
  const Loop loop{.count = images_ * pixels_,
                  .bytesPerItem = 2 * sizeof(float) * static_cast<double>(channels_)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    forEachGroup(begin, end, pixels_, [&](int64_t image, int64_t first, int64_t last) {
      const int64_t pixel = image * pixels_ + first;
      elementwise_->binary({.inputs = {{.data = run.input<float>(0) + pixel * inputStride_,
                                        .rowStride = inputStride_},
                                       {.data = gateOf(run, image)}},
                            .output = run.scratch(gated_) + pixel * channels_,
                            .outputStride = channels_,
                            .rows = last - first,
                            .columns = channels_},
                           kernels::BinaryFunction::kMultiply);
    });
  });
}

void GatedConv::operator()(const RunContext& run) const {
  layer_.prepare(run);
  const auto productOf = [&](const float* input, int64_t stride, const float* weights,
                             int64_t firstRow, int64_t rows) {
    kernels::Product product{
        .input = {.data = input + firstRow * stride, .rowStride = stride, .runLength = channels_},
        .weights = weights,
        .rows = rows};
    epilogue_.finishInto(product, run, firstRow, 0);
    return product;
  };
  if (gatesWeights_) {
    gateWeights(run);
    layer_.multiplyEach(run, images_, pixels_, [&](int64_t image) {
      return productOf(run.input<float>(0), inputStride_,
                       run.scratch(gated_) + image * layer_.layout().size(), image * pixels_,
                       pixels_);
    });
  } else {
    gatePixels(run);
    layer_.multiplyEach(run, 1, images_ * pixels_, [&](int64_t) {
      return productOf(run.scratch(gated_), channels_, layer_.weights(run), 0, images_ * pixels_);
    });
  }
}

}  // namespace

Task planGatedConv(Context& context, const ConvGeometry& geometry) {
  return GatedConv(context, geometry);
}

}  // namespace linnet::cpu
