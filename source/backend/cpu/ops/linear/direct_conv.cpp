#include "backend/cpu/ops/linear/direct_conv.h"

namespace linnet::cpu {

DirectConv::DirectConv(Context& context, const ConvGeometry& geometry, ProductInputs inputs,
                       const Epilogue& epilogue)
    : groups_(geometry.groups),
      imagePixels_(geometry.total(&WindowAxis::output)),
      multiplier_(context.settings(), geometry.depth(), geometry.outputChannels / groups_),
      patches_(context, geometry),
      weights_(context, inputs, multiplier_.layout(),
               {.blob = nullptr,
                .depthStride = 1,
                .columnStride = geometry.depth(),
                .taps = geometry.planarInput ? 1 : geometry.total(&WindowAxis::kernel),
                .count = groups_,
                .matrixStride = geometry.depth() * multiplier_.layout().columns()}),
      epilogue_(epilogue) {}

const float* DirectConv::prepare(const RunContext& run, const float* input) const {
  weights_.prepare(run);
  return patches_.prepare(run, input);
}

void DirectConv::run(const RunContext& run, const float* input) const {
  const float* data = prepare(run, input);
  const int64_t rows = patches_.planeRows();
  const auto productAt = [&](int64_t index) {
    const int64_t plane = index / groups_;
    const int64_t group = index % groups_;
    kernels::Product product{.input = patches_.matrix(data, plane, group),
                             .weights = weights_.data(run, group),
                             .rows = rows};
    epilogue_.finishInto(product, run, plane * rows, group * multiplier_.layout().columns());
    return product;
  };
  multiplier_.multiplyEach(patches_.planeCount() * groups_, rows, productAt, run.workers());
}

kernels::Product DirectConv::pixels(const RunContext& run, const float* data, int64_t image,
                                    int64_t first, int64_t count, int64_t column) const {
  const bool onePlane = patches_.planeCount() == 1;
  kernels::Product product{.input = patches_.matrix(data, onePlane ? 0 : image, 0),
                           .weights = weights_.data(run),
                           .rows = count};
  product.input.firstRow = first + (onePlane ? image * imagePixels_ : 0);
  epilogue_.finish(product, run, column);
  return product;
}

void DirectConv::runPixels(const RunContext& run, const float* input, int64_t first,
                           int64_t count) const {
  const int64_t depth = multiplier_.layout().depth();
  kernels::Product product{.input = {.data = input, .rowStride = depth, .runLength = depth},
                           .weights = weights_.data(run),
                           .rows = count};
  epilogue_.finishInto(product, run, first, 0);
  multiplier_.multiply(product);
}

}  // namespace linnet::cpu
