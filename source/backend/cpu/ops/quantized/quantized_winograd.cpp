/// QuantizedConv of 3 x 3 filters at unit stride, in Winograd tiles. It gives the direct sums.

#include <algorithm>
#include <array>
#include <utility>

#include "backend/cpu/kernels/integer_winograd.h"
#include "backend/cpu/ops/quantized/integer_epilogue.h"
#include "backend/cpu/ops/quantized/quantized_plans.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::IntegerTiling;

constexpr int64_t kFilterTaps = 9;

int64_t tileCountOf(const ConvGeometry& geometry, int64_t side) {
  return geometry.images * ceilDivide(geometry.height().output, side) *
         ceilDivide(geometry.width().output, side);
}

bool suitsTiles(Context& context, const ConvGeometry& geometry) {
  constexpr int64_t kLeastColumns = 16;
  const auto isPlain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return context.settings().memory != MemoryMode::kLow && context.input(0).type == kUInt8 &&
         !context.hasInput(kWeightZeroPoints) && geometry.groups == 1 &&
         std::ranges::all_of(geometry.axes, isPlain) && geometry.outputChannels >= kLeastColumns &&
         geometry.inputChannels >= context.kernels().integerWinograd.leastChannels &&
         context.constant(kProductWeights) != nullptr;
}

/// The weights grow 3.6 or 8 times, so many tiles must share each, and few may hang over an edge.
/// Small tiles save less, and so need more.
bool tilesSaveTime(Context& context, const ConvGeometry& geometry, int64_t side) {
  const int64_t leastTiles = context.settings().memory == MemoryMode::kHigh || side > 2 ? 16 : 32;
  const int64_t tiles = tileCountOf(geometry, side);
  return tiles >= leastTiles &&
         geometry.images * geometry.total(&WindowAxis::output) / tiles >= side * side * 3 / 4;
}

/// Whether no input can make a sum reach `limit`. Whatever the zero point, a sum is at most 255
/// times that of the positive weights, or of the negative ones.
bool sumsStayUnder(int64_t limit, const Constant& filters, int64_t depth) {
  constexpr int64_t kLargestWeight = 128;
  if (depth * kLargestWeight * UINT8_MAX < limit) {
    return true;
  }
  const uint8_t flip = filters.type() == kUInt8 ? 0x80 : 0;
  const BlobPtr lease = filters.blob()->lease();
  const auto* bytes = reinterpret_cast<const uint8_t*>(lease->address());
  for (int64_t first = 0; first < filters.count(); first += depth) {
    int64_t positive = 0;
    int64_t total = 0;
    for (int64_t step = first; step < first + depth; ++step) {
      const auto weight = static_cast<int8_t>(bytes[step] ^ flip);
      positive += std::max<int8_t>(weight, 0);
      total += weight;
    }
    if (std::max(positive, positive - total) * UINT8_MAX >= limit) {
      return false;
    }
  }
  return true;
}

/// An item of work is one block of tiles by one panel of output channels.
class QuantizedWinograd {
 public:
  QuantizedWinograd(Context& context, const ConvGeometry& geometry, const IntegerTiling& tiling);

  void operator()(const RunContext& run) const;

 private:
  struct TilePlace {
    int64_t image;
    int64_t y;  ///< Of the first output pixel.
    int64_t x;
  };

  void packFilters(Context& context, const Constant& filters);
  TilePlace placeOf(int64_t tile) const;
  int64_t firstTileOf(int64_t block) const { return tiles_ * block / blocks_; }
  void transformBlock(const RunContext& run, int64_t block, int worker) const;
  void multiply(const RunContext& run, int64_t block, int64_t panel, int worker) const;
  void finish(const RunContext& run, int64_t block, int64_t panel, int worker) const;

  const kernels::IntegerWinogradKernels* kernels_;
  const IntegerTiling* tiling_;
  int64_t side_;
  int64_t positions_;
  ConvGeometry geometry_;
  IntegerEpilogue epilogue_;
  int64_t lanes_;
  int64_t depth_;
  int64_t width_;
  int64_t panels_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t inputStride_;
  int64_t productStride_;

  PackedWeightsPtr weights_;
  Scratch<uint8_t> padding_;
  Scratch<int64_t> transformedBlock_;
  Scratch<int16_t> inputs_;
  Scratch<int32_t> products_;
  Scratch<int32_t> sums_;
};

QuantizedWinograd::QuantizedWinograd(Context& context, const ConvGeometry& geometry,
                                     const IntegerTiling& tiling)
    : kernels_(&context.kernels().integerWinograd),
      tiling_(&tiling),
      side_(tiling.outputSide),
      positions_((side_ + 2) * (side_ + 2)),
      geometry_(geometry),
      epilogue_(context),
      lanes_(context.kernels().lanes),
      depth_(roundUp(geometry.inputChannels, kernels_->depthStep)),
      width_(kernels_->panelWidth),
      panels_(ceilDivide(geometry.outputChannels, width_)),
      tiles_(tileCountOf(geometry, side_)) {
  // A block's transformed input stays in the second-level cache while the weights pass it.
  constexpr int64_t kMostBlockTiles = 32;
  const int64_t tileBytes = positions_ * depth_ * int64_t{sizeof(int16_t)};
  blocks_ =
      ceilDivide(tiles_, std::clamp<int64_t>(context.settings().level2CacheBytes / 2 / tileBytes,
                                             2 * kernels_->tileRows, kMostBlockTiles));
  const int64_t blockTiles = ceilDivide(tiles_, blocks_);

  // An odd number of cache lines spreads the positions over the cache's sets.
  const auto staggered = [](int64_t count, int64_t perLine) {
    return (ceilDivide(count, perLine) | 1) * perLine;
  };
  constexpr int64_t kLineBytes = 64;
  inputStride_ = staggered(blockTiles * depth_, kLineBytes / sizeof(int16_t));
  productStride_ = staggered(blockTiles * width_, kLineBytes / sizeof(int32_t));

  padding_ = context.scratch<uint8_t>(geometry.inputChannels);
  transformedBlock_ = context.workerScratch<int64_t>(1);
  inputs_ = context.workerScratch<int16_t>(positions_ * inputStride_);
  products_ = context.workerScratch<int32_t>(positions_ * productStride_);
  sums_ = context.workerScratch<int32_t>(blockTiles * side_ * side_ * width_);
  packFilters(context, *context.takeConstant(kProductWeights));
}

void QuantizedWinograd::packFilters(Context& context, const Constant& filters) {
  const int64_t channels = geometry_.inputChannels;
  const int64_t columns = geometry_.outputChannels;
  const int64_t columnSize = positions_ * depth_;
  weights_ = context.pack(
      {.sources = {filters.blob()},
       .recipe = concat("int8 winograd ", side_, " ", context.kernels().integerName, " ",
                        filters.type(), " ", channels, "x", columns),
       .bytes = roundUp(columns, lanes_) * columnSize * int64_t{sizeof(int16_t)},
       .pieces = panels_,
       .fill = [=, tiling = tiling_, width = width_, blob = filters.blob(),
                isUnsigned = filters.type() == kUInt8](std::byte* packed, int64_t panel) {
         const int64_t column = panel * width;
         tiling->pack({.data = reinterpret_cast<const uint8_t*>(blob->address()) +
                               column * channels * kFilterTaps,
                       .columnStride = channels * kFilterTaps,
                       .isUnsigned = isUnsigned},
                      channels, std::min(width, columns - column),
                      reinterpret_cast<int16_t*>(packed) + column * columnSize);
       }});
}

QuantizedWinograd::TilePlace QuantizedWinograd::placeOf(int64_t tile) const {
  const int64_t across = ceilDivide(geometry_.width().output, side_);
  const int64_t down = ceilDivide(geometry_.height().output, side_);
  return {
      .image = tile / across / down, .y = tile / across % down * side_, .x = tile % across * side_};
}

void QuantizedWinograd::transformBlock(const RunContext& run, int64_t block, int worker) const {
  const WindowAxis& height = geometry_.height();
  const WindowAxis& width = geometry_.width();
  const int64_t channels = geometry_.inputChannels;
  const uint8_t* input = run.input<uint8_t>(0);
  const uint8_t* padding = run.scratch(padding_);
  int16_t* row = run.scratch(inputs_, worker);
  for (int64_t tile = firstTileOf(block); tile < firstTileOf(block + 1); ++tile, row += depth_) {
    const TilePlace place = placeOf(tile);
    std::array<const uint8_t*, IntegerTiling::kMostPositions> pixels{};
    auto* pixel = pixels.data();
    for (int64_t y = height.start(place.y); y < height.start(place.y) + side_ + 2; ++y) {
      for (int64_t x = width.start(place.x); x < width.start(place.x) + side_ + 2; ++x) {
        *pixel++ = y >= 0 && y < height.input && x >= 0 && x < width.input
                       ? input + ((place.image * height.input + y) * width.input + x) * channels
                       : padding;
      }
    }
    tiling_->transformInput(pixels.data(), channels, *padding, row, inputStride_);
  }
}

void QuantizedWinograd::multiply(const RunContext& run, int64_t block, int64_t panel,
                                 int worker) const {
  const int64_t column = panel * width_;
  const int64_t columns = std::min(width_, geometry_.outputChannels - column);
  const int64_t columnBytes = depth_ * int64_t{sizeof(int16_t)};
  kernels::IntegerProduct product{
      .rowStride = depth_,
      .rows = firstTileOf(block + 1) - firstTileOf(block),
      .paddedDepth = depth_,
      .columns = columns,
      .prefetch = weights_->data<std::byte>() + positions_ * column * columnBytes,
      .prefetchBytes = roundUp(columns, lanes_) * columnBytes};
  for (int position = 0; position < positions_; ++position) {
    product.input = run.scratch(inputs_, worker) + position * inputStride_;
    product.sums = {run.scratch(products_, worker) + position * productStride_, width_};
    product.panel = product.prefetch;
    product.prefetch += product.prefetchBytes;
    kernels_->multiply(product);
  }
}

void QuantizedWinograd::finish(const RunContext& run, int64_t block, int64_t panel,
                               int worker) const {
  const int64_t height = geometry_.height().output;
  const int64_t width = geometry_.width().output;
  const int64_t column = panel * width_;
  const int64_t columns = std::min(width_, geometry_.outputChannels - column);
  const auto* scale = run.input<float>(kInputScale);
  int32_t* products = run.scratch(products_, worker);
  int32_t* sums = run.scratch(sums_, worker);
  const int64_t end = firstTileOf(block + 1);
  for (int64_t tile = firstTileOf(block); tile < end;) {
    const TilePlace place = placeOf(tile);
    const int64_t pixels = std::min(width - place.x, (end - tile) * side_);
    const int64_t count = ceilDivide(pixels, side_);
    tiling_->transformOutput({products, width_}, productStride_, count, columns,
                             epilogue_.initialSums(run, column), {sums, width_});
    for (int64_t line = 0; line < std::min(side_, height - place.y); ++line) {
      const int64_t pixel = (place.image * height + place.y + line) * width + place.x;
      epilogue_.finish(run, {sums + line * count * side_ * width_, width_},
                       {pixel, column, pixels, columns}, scale != nullptr ? *scale : 1);
    }
    tile += count;
    products += count * width_;
  }
}

void QuantizedWinograd::operator()(const RunContext& run) const {
  const auto* zeroPoint = run.input<uint8_t>(kInputZeroPoint);
  std::fill_n(run.scratch(padding_), geometry_.inputChannels,
              zeroPoint != nullptr ? *zeroPoint : 0);
  for (int worker = 0; worker < run.workers().count(); ++worker) {
    *run.scratch(transformedBlock_, worker) = -1;
  }
  const auto panelSize = static_cast<double>(positions_ * depth_ * width_);
  const Loop loop{.count = blocks_ * panels_,
                  .flopsPerItem = panelSize * static_cast<double>(ceilDivide(tiles_, blocks_)),
                  .bytesPerItem = panelSize * sizeof(int16_t)};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t block = item / panels_;
      if (std::exchange(*run.scratch(transformedBlock_, worker), block) != block) {
        transformBlock(run, block, worker);
      }
      multiply(run, block, item % panels_, worker);
      finish(run, block, item % panels_, worker);
    }
  });
}

}  // namespace

Task planQuantizedWinograd(Context& context, const ConvGeometry& geometry) {
  if (!suitsTiles(context, geometry)) {
    return {};
  }
  for (const IntegerTiling& tiling : context.kernels().integerWinograd.tilings) {
    const int side = tiling.outputSide;
    if (side > 0 && tilesSaveTime(context, geometry, side) &&
        sumsStayUnder(tiling.sumLimit, *context.constant(kProductWeights), geometry.depth())) {
      context.describe(concat("int8 winograd ", side, "x", side), geometry.flops());
      return QuantizedWinograd(context, geometry, tiling);
    }
  }
  return {};
}

}  // namespace linnet::cpu
