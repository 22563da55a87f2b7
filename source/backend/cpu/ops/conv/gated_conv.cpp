/// A pointwise convolution whose input has a gate for each image and channel. The gate multiplies
/// the pixels, as in the model: in the weights it could overflow or vanish.
#include <algorithm>

#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/ops/conv/linear_plans.h"
#include "backend/cpu/product/dense_layer.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

class GatedConv {
 public:
  GatedConv(Context& context, const ConvGeometry& geometry);

  void operator()(const RunContext& run) const;

 private:
  /// Pixels are counted through all images.
  void gatePixels(const RunContext& run, int64_t begin, int64_t end, float* target) const;
  kernels::Product productOf(const RunContext& run, const float* gated, int64_t begin,
                             int64_t end) const;

  const kernels::ElementwiseKernels* elementwise_;
  int64_t imagePixels_;
  int64_t pixels_;
  int64_t channels_;
  int64_t inputStride_;
  int64_t gateStride_;
  DenseLayer layer_;
  Epilogue epilogue_;

  /// Where threads divide the pixels, each gates this many at a time into its own cache. Otherwise
  /// it is 0, and all are gated first.
  int64_t stripPixels_ = 0;
  Scratch<float> gated_;
};

GatedConv::GatedConv(Context& context, const ConvGeometry& geometry)
    : elementwise_(&context.kernels().elementwise),
      imagePixels_(geometry.total(&WindowAxis::output)),
      pixels_(geometry.images * imagePixels_),
      channels_(geometry.inputChannels),
      inputStride_(geometry.inputPixelStride),
      gateStride_(context.input(kConvGate).rowStride),
      layer_(context, {},
             {.depth = channels_, .columns = geometry.outputChannels, .runLength = channels_},
             {.blob = nullptr, .depthStride = 1, .columnStride = channels_}),
      epilogue_(context, {}, context.attributes()) {
  if (layer_.multiplier().dividesRows(pixels_)) {
    stripPixels_ = std::min(layer_.multiplier().blockRows(), pixels_);
    gated_ = context.workerScratch<float>(stripPixels_ * channels_);
  } else {
    gated_ = context.scratch<float>(pixels_ * channels_);
  }
  layer_.reserveForThreads(context, pixels_);
  epilogue_.allowInPlace(context);
  context.describe(concat(layer_.name(), " of gated pixels"), geometry.flops());
}

void GatedConv::gatePixels(const RunContext& run, int64_t begin, int64_t end, float* target) const {
  forEachGroup(begin, end, imagePixels_, [&](int64_t image, int64_t first, int64_t last) {
    const int64_t pixel = image * imagePixels_ + first;
    elementwise_->binary(
        {.inputs = {{.data = run.input<float>(0) + pixel * inputStride_, .rowStride = inputStride_},
                    {.data = run.input<float>(kConvGate) + image * gateStride_}},
         .output = target + (pixel - begin) * channels_,
         .outputStride = channels_,
         .rows = last - first,
         .columns = channels_},
        kernels::BinaryFunction::kMultiply);
  });
}

kernels::Product GatedConv::productOf(const RunContext& run, const float* gated, int64_t begin,
                                      int64_t end) const {
  kernels::Product product{.input = {.data = gated, .rowStride = channels_, .runLength = channels_},
                           .weights = layer_.weights(run),
                           .rows = end - begin};
  epilogue_.finishInto(product, run, begin, 0);
  return product;
}

void GatedConv::operator()(const RunContext& run) const {
  layer_.prepare(run);
  if (stripPixels_ > 0) {
    run.parallelFor(layer_.multiplier().rowLoop(pixels_),
                    [&](int64_t begin, int64_t end, int worker) {
                      float* gated = run.scratch(gated_, worker);
                      for (; begin < end; begin += stripPixels_) {
                        const int64_t last = std::min(begin + stripPixels_, end);
                        gatePixels(run, begin, last, gated);
                        layer_.multiply(run, productOf(run, gated, begin, last), worker);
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
  layer_.multiplyEach(run, 1, pixels_, [&](int64_t) { return productOf(run, gated, 0, pixels_); });
}

}  // namespace

Task planGatedConv(Context& context, const ConvGeometry& geometry) {
  return GatedConv(context, geometry);
}

}  // namespace linnet::cpu
