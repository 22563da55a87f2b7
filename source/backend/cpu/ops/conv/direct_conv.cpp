#include "backend/cpu/ops/conv/direct_conv.h"

namespace linnet::cpu {

DirectConv::DirectConv(Context& context, const ConvGeometry& geometry, ProductInputs inputs,
                       const Epilogue& epilogue)
    : groups_(geometry.groups),
      depth_(geometry.depth()),
      imagePixels_(geometry.total(&WindowAxis::output)),
      patches_(context, geometry),
      layer_(context, inputs,
             {.depth = depth_,
              .columns = geometry.outputChannels / groups_,
              .runLength = patches_.runLength()},
             {.blob = nullptr,
              .depthStride = 1,
              .columnStride = depth_,
              .taps = geometry.planarInput ? 1 : geometry.total(&WindowAxis::kernel),
              .count = groups_,
              .matrixStride = depth_ * (geometry.outputChannels / groups_)}),
      epilogue_(epilogue) {}

void DirectConv::reserveForThreads(Context& context) {
  layer_.reserveForThreads(context, patches_.planeRows());
  const int64_t weightBytes = groups_ * layer_.layout().size() * int64_t{sizeof(float)};
  groupsGoTogether_ = groups_ > 1 && layer_.multiplier().dividesRows(patches_.planeRows()) &&
                      weightBytes <= context.settings().level2CacheBytes / 3;
}

void DirectConv::reserveForWorkers(Context& context, int64_t pixels, bool byPanels) {
  sharesRows_ = byPanels && layer_.layout().preparesRows();
  if (byPanels) {
    layer_.reserveSharedRows(context, patches_.planeCount() * patches_.planeRows());
  } else {
    layer_.reserveWorkerRows(context, pixels);
  }
}

const float* DirectConv::prepare(const RunContext& run, const float* input) const {
  layer_.prepare(run);
  const float* data = patches_.prepare(run, input);
  for (int64_t plane = 0; sharesRows_ && plane < patches_.planeCount(); ++plane) {
    const int64_t rows = patches_.planeRows();
    layer_.shareRows(run, patches_.matrix(data, plane, 0), rows, plane * rows);
  }
  return data;
}

kernels::Product DirectConv::groupProduct(const RunContext& run, const float* data, int64_t plane,
                                          int64_t group) const {
  kernels::Product product{.input = patches_.matrix(data, plane, group),
                           .weights = layer_.weights(run, group),
                           .rows = patches_.planeRows()};
  epilogue_.finishInto(product, run, plane * product.rows, group * layer_.layout().columns());
  return product;
}

void DirectConv::runGroupsTogether(const RunContext& run, const float* data) const {
  const int64_t rows = patches_.planeRows();
  const int64_t blockRows = layer_.multiplier().blockRows();
  Loop loop = layer_.multiplier().rowLoop(patches_.planeCount() * rows);
  loop.flopsPerItem *= static_cast<double>(groups_);
  loop.bytesPerItem *= static_cast<double>(groups_);
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    forEachGroup(begin, end, rows, [&](int64_t plane, int64_t first, int64_t last) {
      for (; first < last; first += blockRows) {
        for (int64_t group = 0; group < groups_; ++group) {
          const kernels::Product product = groupProduct(run, data, plane, group);
          layer_.multiply(run, rowsOf(product, first, std::min(first + blockRows, last)), worker);
        }
      }
    });
  });
}

void DirectConv::run(const RunContext& run, const float* input) const {
  const float* data = prepare(run, input);
  if (groupsGoTogether_) {
    runGroupsTogether(run, data);
    return;
  }
  layer_.multiplyEach(
      run, patches_.planeCount() * groups_, patches_.planeRows(),
      [&](int64_t index) { return groupProduct(run, data, index / groups_, index % groups_); });
}

kernels::Product DirectConv::pixels(const RunContext& run, const float* data, int64_t image,
                                    int64_t first, int64_t count, int64_t column) const {
  const bool onePlane = sharesRows_ || patches_.planeCount() == 1;
  kernels::Product product{.input = sharesRows_ ? layer_.sharedRows(run)
                                                : patches_.matrix(data, onePlane ? 0 : image, 0),
                           .weights = layer_.weights(run),
                           .rows = count};
  product.input.firstRow = first + (onePlane ? image * imagePixels_ : 0);
  epilogue_.finish(product, run, column);
  return product;
}

kernels::Product DirectConv::outputPixels(const RunContext& run, const float* input, int64_t first,
                                          int64_t count) const {
  kernels::Product product{.input = {.data = input, .rowStride = depth_, .runLength = depth_},
                           .weights = layer_.weights(run),
                           .rows = count};
  epilogue_.finishInto(product, run, first, 0);
  return product;
}

}  // namespace linnet::cpu
