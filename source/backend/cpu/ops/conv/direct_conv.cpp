#include "backend/cpu/ops/conv/direct_conv.h"

namespace linnet::cpu {

DirectConv::DirectConv(Context& context, const NodeLayer& layer, const ConvGeometry& geometry)
    : groups_(geometry.groups),
      imagePixels_(geometry.total(&WindowAxis::output)),
      input_(context, layer, geometry.inputType),
      patches_(context, geometry, input_.type()),
      weights_(packLayer(context, layer, patches_.shape(), geometry.outputChannels / groups_,
                         {.values = {.depthStride = 1, .columnStride = geometry.depth()},
                          .taps = geometry.planarInput ? 1 : geometry.total(&WindowAxis::kernel),
                          .count = groups_,
                          .matrixStride = geometry.depth() * (geometry.outputChannels / groups_)})),
      epilogue_(context, layer),
      multiplier_(context, {layout()}) {}

void DirectConv::reserveForThreads(Context& context) {
  const int64_t count = patches_.planeCount() * groups_;
  multiplier_.reserveForThreads(context, count, patches_.planeRows());
  groupsGoTogether_ = groups_ > 1 && multiplier_.dividesRows(count, patches_.planeRows()) &&
                      groups_ * layout().bytes() <= context.settings().level2CacheBytes / 3;
}

void DirectConv::reserveForWorkers(Context& context, int64_t pixels, bool byChannels) {
  sharesRows_ = byChannels && multiplier_.preparesRows();
  if (byChannels) {
    multiplier_.reserveSharedRows(context, patches_.planeCount() * patches_.planeRows());
  } else {
    multiplier_.reserveForWorkers(context, pixels);
  }
}

LayerData DirectConv::prepare(const RunContext& run, const std::byte* input) const {
  weights_.prepare(run);
  LayerData data = input_.read(run, input);
  data.data = patches_.prepare(run, data.data, static_cast<uint8_t>(data.zeroPoint));
  for (int64_t plane = 0; sharesRows_ && plane < patches_.planeCount(); ++plane) {
    kernels::LeftMatrix left = patches_.matrix(data.data, plane, 0);
    left.zeroPoint = data.zeroPoint;
    multiplier_.shareRows(run, left, patches_.planeRows(), plane * patches_.planeRows());
  }
  return data;
}

Product DirectConv::groupProduct(const RunContext& run, const LayerData& data, int64_t plane,
                                 int64_t group) const {
  const int64_t rows = patches_.planeRows();
  Product product{
      .left = patches_.matrix(data.data, plane, group),
      .rows = rows,
      .weights = weights_.matrix(run, group),
      .epilogue = epilogue_.at(run, data.scale, plane * rows, group * layout().columns())};
  product.left.zeroPoint = data.zeroPoint;
  return product;
}

Loop DirectConv::pixelLoop() const {
  Loop loop = multiplier_.rowLoop(patches_.planeCount() * patches_.planeRows());
  loop.flopsPerItem *= static_cast<double>(groups_);
  loop.bytesPerItem *= static_cast<double>(groups_);
  return loop;
}

void DirectConv::runGroupsTogether(const RunContext& run, const LayerData& data) const {
  const int64_t blockRows = multiplier_.blockRows();
  run.parallelFor(pixelLoop(), [&](int64_t begin, int64_t end, int worker) {
    forEachGroup(begin, end, patches_.planeRows(), [&](int64_t plane, int64_t first, int64_t last) {
      for (; first < last; first += blockRows) {
        for (int64_t group = 0; group < groups_; ++group) {
          Product product = groupProduct(run, data, plane, group);
          keepRows(product, first, std::min(first + blockRows, last));
          multiplier_.multiply(run, product, worker);
        }
      }
    });
  });
}

void DirectConv::run(const RunContext& run, const std::byte* input) const {
  const LayerData data = prepare(run, input);
  if (groupsGoTogether_) {
    runGroupsTogether(run, data);
    return;
  }
  multiplier_.multiplyEach(run, patches_.planeCount() * groups_, patches_.planeRows(),
                           [&](int64_t index, int) {
                             return groupProduct(run, data, index / groups_, index % groups_);
                           });
}

void DirectConv::computeStrip(const RunContext& run, const LayerData& data, const Strip& strip,
                              std::byte* target, int64_t targetStride, int worker) const {
  const bool onePlane = sharesRows_ || patches_.planeCount() == 1;
  Product product{.left = sharesRows_ ? multiplier_.sharedRows(run)
                                      : patches_.matrix(data.data, onePlane ? 0 : strip.image, 0),
                  .rows = strip.pixels,
                  .weights = weights_.matrix(run),
                  .epilogue = epilogue_.into(run, target, targetStride, strip.firstChannel)};
  product.left.firstRow = strip.firstPixel + (onePlane ? strip.image * imagePixels_ : 0);
  product.left.zeroPoint = data.zeroPoint;
  if (multiplier_.preparesRows() && !sharesRows_) {
    multiplier_.multiply(run, product, worker);
  } else {
    multiplier_.multiplyRange(
        run, product,
        {.firstColumn = strip.firstChannel, .endColumn = strip.firstChannel + strip.channels},
        worker);
  }
}

void DirectConv::computeFromCopy(const RunContext& run, const std::byte* copy, int64_t firstPixel,
                                 int64_t pixels, int worker) const {
  const LayerData data = input_.read(run, copy);
  const int64_t depth = layout().depth();
  Product product{.left = {.data = copy,
                           .rowStride = depth,
                           .segmentLength = depth,
                           .zeroPoint = data.zeroPoint},
                  .rows = pixels,
                  .weights = weights_.matrix(run),
                  .epilogue = epilogue_.at(run, data.scale, firstPixel, 0)};
  multiplier_.multiply(run, product, worker);
}

int64_t DirectConv::stripPixels() const {
  const int64_t pixels = patches_.planeRows();
  return multiplier_.dividesRows(1, pixels) ? std::min(multiplier_.blockRows(), pixels) : 0;
}

}  // namespace linnet::cpu
