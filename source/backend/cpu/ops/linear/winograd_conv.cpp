#include <algorithm>
#include <memory>

#include "backend/cpu/kernels/winograd.h"
#include "backend/cpu/ops/linear/linear_plans.h"
#include "backend/cpu/ops/linear/multiplier.h"
#include "backend/cpu/ops/linear/product_inputs.h"
#include "backend/cpu/ops/linear/winograd_tiles.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::WinogradTransform;

int64_t positionsOf(const WinogradTransform& transform) {
  return int64_t{transform.side} * transform.side;
}

bool computes(const WinogradTransform& transform, const ConvGeometry& geometry) {
  return std::all_of(geometry.axes.begin(), geometry.axes.end(), [&](const WindowAxis& axis) {
    return axis.kernel == transform.kernel && axis.stride == transform.stride && axis.dilation == 1;
  });
}

/// Null if the direct product is cheapest. Costs are in multiply-adds, for one image.
const WinogradTransform* chooseTransform(const Settings& settings, const ConvGeometry& geometry) {
  // Measured on Zen 4: a core fetches one weight from memory in the time of about this many
  // multiply-adds, and transforms one value in about that many.
  constexpr double kWeightCost = 12;
  constexpr double kTransformCost = 5;
  const auto inputs = static_cast<double>(geometry.inputChannels);
  const auto outputs =
      static_cast<double>(roundUp(geometry.outputChannels, settings.kernels->lanes));
  const auto paddedInputs =
      static_cast<double>(roundUp(geometry.inputChannels, settings.kernels->lanes));

  // Growing the weights must save a clear share of the time, unless memory is no object.
  const double margin = settings.memory == MemoryMode::kHigh ? 1 : 1.15;
  const auto pixels = static_cast<double>(geometry.total(&WindowAxis::output));
  const auto taps = static_cast<double>(geometry.total(&WindowAxis::kernel));
  double bestCost = taps * inputs * outputs * std::max(pixels, kWeightCost);
  const WinogradTransform* best = nullptr;
  for (const WinogradTransform& transform : settings.kernels->winograd.transforms) {
    const auto tiles = static_cast<double>(ceilDivide(geometry.height().output, transform.tile) *
                                           ceilDivide(geometry.width().output, transform.tile));
    const double cost = static_cast<double>(positionsOf(transform)) *
                        (inputs * outputs * std::max(tiles, kWeightCost) +
                         kTransformCost * tiles * (paddedInputs + outputs));
    if (computes(transform, geometry) && cost * margin < bestCost) {
      bestCost = cost;
      best = &transform;
    }
  }
  return best;
}

/// Tiles are taken in blocks. For each panel of output channels, a block's positions are multiplied
/// one after another and then turned back into pixels, all within the second-level cache.
class WinogradConv {
 public:
  WinogradConv(Context& context, const ConvGeometry& geometry, const WinogradTransform& transform);

  void run(const RunContext& run) const;

 private:
  void packWeights(Context& context);
  kernels::WinogradSquare squareOf(int64_t tile, bool input, int64_t pixelStride) const;
  void transformTiles(const RunContext& run, int64_t begin, int64_t end, float* target) const;
  void computePanel(const RunContext& run, const float* transformed, int64_t firstTile,
                    int64_t tiles, int64_t panel, int worker) const;
  int64_t weightsPerFloat() const { return half_ != nullptr ? 2 : 1; }
  int64_t columnScalesAt() const { return positions_ * layout_.size() / weightsPerFloat(); }
  int64_t firstTileOf(int64_t block) const { return tiles_.count() * block / blockCount_; }

  ConvGeometry geometry_;
  const WinogradTransform* transform_;
  PanelLayout layout_;

  /// The transforms magnify rounding, so 16-bit weights are always fp16, and are widened.
  const kernels::HalfGemmKernels* half_;
  Epilogue epilogue_;
  PackedWeightsPtr weights_;
  int64_t positions_;
  WinogradTiles tiles_;
  int64_t inputWidth_;
  int64_t blockCount_ = 1;

  /// With few tiles, threads transform them together and then take different panels.
  bool sharesInput_ = false;
  int64_t inputPositionStride_ = 0;
  int64_t productPositionStride_ = 0;
  Scratch<float> transformed_;
  Scratch<float> products_;
};

WinogradConv::WinogradConv(Context& context, const ConvGeometry& geometry,
                           const WinogradTransform& transform)
    : geometry_(geometry),
      transform_(&transform),
      layout_(context.kernels(), geometry.inputChannels, geometry.outputChannels),
      half_(context.settings().halfGemm != nullptr && geometry.inputChannels % 2 == 0
                ? &context.kernels().wideningGemm.fp16
                : nullptr),
      epilogue_(context, {}, context.attributes()),
      positions_(positionsOf(transform)),
      tiles_(geometry, transform),
      inputWidth_(roundUp(geometry.inputChannels, context.kernels().lanes)) {
  packWeights(context);
  epilogue_.allowInPlace(context);

  // Each block reads all the weights, so larger weights call for larger blocks.
  const int64_t cacheFloats = context.settings().level2CacheBytes / int64_t{sizeof(float)};
  const int64_t tileRows = layout_.gemm().tileRows;
  const int64_t tileSize = positions_ * (inputWidth_ + layout_.panelWidth());
  const bool weightsStayCached = columnScalesAt() < cacheFloats * 2 / 3;
  const int64_t goodTiles =
      weightsStayCached ? 2 * tileRows
                        : std::clamp(cacheFloats * 3 / 4 / tileSize, 4 * tileRows, 8 * tileRows);
  blockCount_ = std::max<int64_t>((tiles_.count() + goodTiles / 2) / goodTiles, 1);
  const int64_t workers = context.workerCount();
  sharesInput_ = blockCount_ < workers && layout_.panelCount() > 1;
  if (!sharesInput_) {
    blockCount_ = std::min(roundUp(blockCount_, workers), tiles_.count());
  }

  // The extra cache line keeps positions from falling into the same cache sets.
  constexpr int64_t kLineFloats = kAlignment / sizeof(float);
  const auto strideFor = [](int64_t size) { return roundUp(size, 2 * kLineFloats) + kLineFloats; };
  const int64_t blockTiles = ceilDivide(tiles_.count(), blockCount_);
  inputPositionStride_ = strideFor((sharesInput_ ? tiles_.count() : blockTiles) * inputWidth_);
  productPositionStride_ = strideFor(blockTiles * layout_.panelWidth());
  transformed_ = sharesInput_ ? context.scratch<float>(positions_ * inputPositionStride_)
                              : context.workerScratch<float>(positions_ * inputPositionStride_);
  products_ = context.workerScratch<float>(positions_ * productPositionStride_);
  context.describe(
      concat("winograd ", transform.tile, "x", transform.tile,
             transform.stride > 1 ? " strided" : "", transform.kernel > 3 ? " by 5x5" : "",
             half_ != nullptr ? " of fp16 weights" : ""),
      geometry.flops());
}

/// They are laid out [panel][position][input channel][column], the order that they are read in.
void WinogradConv::packWeights(Context& context) {
  const BlobPtr taps = context.takeConstant(kProductWeights)->blob();
  const BlobPtr scales = ProductInputs{}.takeScales(context);
  PackRequest request;
  request.sources = {taps};
  if (scales != nullptr) {
    request.sources.push_back(scales);
  }
  request.recipe = concat("winograd ", transform_->tile, " of ", transform_->kernel, " by ",
                          transform_->stride, " ", context.kernels().name, " ", layout_.depth(),
                          "x", layout_.columns(), half_ != nullptr ? " fp16" : "");
  const int64_t scaleCount = half_ != nullptr ? layout_.size() / layout_.depth() : 0;
  request.bytes = byteSize(kFloat32, columnScalesAt() + scaleCount);
  request.pieces = layout_.panelCount();
  request.fill = [=, layout = layout_, transform = transform_, half = half_,
                  scalesAt = columnScalesAt()](std::byte* bytes, int64_t panel) {
    const int64_t tapCount = int64_t{transform->kernel} * transform->kernel;
    const int64_t depth = tapCount * layout.depth();
    const int64_t first = layout.firstColumn(panel);
    kernels::GemmWeights weights{.data = taps->bytes().data() + first * depth * sizeof(float),
                                 .depthStride = 1,
                                 .columnStride = depth,
                                 .taps = tapCount};
    if (scales != nullptr) {
      weights.scales = reinterpret_cast<const float*>(scales->aligned(sizeof(float))) + first;
    }
    auto* packed = reinterpret_cast<float*>(bytes);
    const int64_t steps = positionsOf(*transform) * layout.depth();
    const int64_t stride = layout.strideOf(panel);
    std::vector<float> wide(half != nullptr ? steps * stride : 0);
    float* target = half != nullptr ? wide.data() : packed + steps * first;
    layout.gemm().pack(weights, depth, layout.columnsOf(panel), target);
    transform->transformWeights(target, layout.depth() * stride);
    if (half != nullptr) {
      half->narrowPanel(target, steps, stride, packed + steps / 2 * first,
                        packed + scalesAt + first);
    }
  };
  weights_ = context.pack(std::move(request));
}

kernels::WinogradSquare WinogradConv::squareOf(int64_t tile, bool input,
                                               int64_t pixelStride) const {
  const WindowAxis& down = geometry_.height();
  const WindowAxis& across = geometry_.width();
  const int64_t height = input ? down.input : down.output;
  const int64_t width = input ? across.input : across.output;
  const WinogradTiles::Place place = tiles_.placeOf(tile);
  const int64_t step = int64_t{transform_->tile} * (input ? transform_->stride : 1);
  const int64_t top = place.row * step - (input ? down.padBefore : 0);
  const int64_t left = place.column * step - (input ? across.padBefore : 0);
  const auto within = [side = input ? transform_->side : transform_->tile](int64_t position) {
    return static_cast<int>(std::clamp<int64_t>(position, 0, side));
  };
  return {.origin = ((place.image * height + top) * width + left) * pixelStride,
          .lineStride = width * pixelStride,
          .pixelStride = pixelStride,
          .firstRow = within(-top),
          .endRow = within(height - top),
          .firstColumn = within(-left),
          .endColumn = within(width - left)};
}

void WinogradConv::transformTiles(const RunContext& run, int64_t begin, int64_t end,
                                  float* target) const {
  for (int64_t tile = begin; tile < end; ++tile) {
    transform_->transformInput(
        run.input<float>(0), squareOf(tile, true, geometry_.inputPixelStride),
        geometry_.inputChannels, target + (tile - begin) * inputWidth_, inputPositionStride_);
  }
}

void WinogradConv::computePanel(const RunContext& run, const float* transformed, int64_t firstTile,
                                int64_t tiles, int64_t panel, int worker) const {
  const int64_t stride = layout_.strideOf(panel);
  const int64_t panelSize = layout_.depth() * stride / weightsPerFloat();
  float* products = run.scratch(products_, worker);
  kernels::Product product{
      .input = {.rowStride = inputWidth_, .runLength = layout_.depth()},
      .weights = weights_->data<float>() + positions_ * layout_.offsetOf(panel) / weightsPerFloat(),
      .columns = stride,
      .outputStride = stride};
  auto multiply = layout_.gemm().multiply;
  if (half_ != nullptr) {
    multiply = half_->multiply;
    product.scales.columnScales =
        weights_->data<float>() + columnScalesAt() + layout_.firstColumn(panel);
  }
  for (int row = 0; row < transform_->side; ++row) {
    for (int column = 0; column < transform_->side; ++column) {
      const int position = row * transform_->side + column;
      const WinogradTiles::Range needed = tiles_.needing(row, column);
      const int64_t first = std::clamp<int64_t>(needed.begin - firstTile, 0, tiles);
      product.rows = std::clamp(needed.end - firstTile, first, tiles) - first;
      product.input.data = transformed + position * inputPositionStride_ + first * inputWidth_;
      product.output = products + position * productPositionStride_ + first * stride;
      multiply(product, stride, {product.weights + panelSize, panelSize});
      product.weights += panelSize;
    }
  }

  kernels::Product result;
  epilogue_.finishInto(result, run, 0, layout_.firstColumn(panel));
  kernels::WinogradOutput output{.image = result.output,
                                 .bias = result.bias,
                                 .addend = result.addend,
                                 .activation = result.activation};
  for (int64_t tile = 0; tile < tiles; ++tile) {
    output.square = squareOf(firstTile + tile, false, result.outputStride);
    if (result.addend != nullptr) {
      output.addendSquare = squareOf(firstTile + tile, false, result.addendStride);
    }
    transform_->transformOutput(products + tile * stride, productPositionStride_,
                                layout_.columnsOf(panel), output);
  }
}

void WinogradConv::run(const RunContext& run) const {
  const int64_t panels = layout_.panelCount();
  const auto tileValues = static_cast<double>(positions_ * inputWidth_);
  const double blockFlops =
      2 * tileValues *
      static_cast<double>(layout_.columns() * ceilDivide(tiles_.count(), blockCount_));
  if (!sharesInput_) {
    run.parallelFor({.count = blockCount_, .flopsPerItem = blockFlops},
                    [&](int64_t begin, int64_t end, int worker) {
                      float* transformed = run.scratch(transformed_, worker);
                      for (int64_t block = begin; block < end; ++block) {
                        const int64_t first = firstTileOf(block);
                        const int64_t tiles = firstTileOf(block + 1) - first;
                        transformTiles(run, first, first + tiles, transformed);
                        for (int64_t panel = 0; panel < panels; ++panel) {
                          computePanel(run, transformed, first, tiles, panel, worker);
                        }
                      }
                    });
    return;
  }
  float* transformed = run.scratch(transformed_);
  run.parallelFor({.count = tiles_.count(), .flopsPerItem = 10 * tileValues},
                  [&](int64_t begin, int64_t end, int) {
                    transformTiles(run, begin, end, transformed + begin * inputWidth_);
                  });
  run.parallelFor(
      {.count = panels * blockCount_, .flopsPerItem = blockFlops / static_cast<double>(panels)},
      [&](int64_t begin, int64_t end, int worker) {
        for (int64_t item = begin; item < end; ++item) {
          const int64_t first = firstTileOf(item % blockCount_);
          computePanel(run, transformed + first * inputWidth_, first,
                       firstTileOf(item % blockCount_ + 1) - first, item / blockCount_, worker);
        }
      });
}

}  // namespace

Task planWinogradConv(Context& context, const ConvGeometry& geometry) {
  const bool suits = geometry.axes.size() == 2 && geometry.groups == 1 && !geometry.planarInput &&
                     context.constant(kProductWeights) != nullptr &&
                     context.settings().memory != MemoryMode::kLow &&
                     context.settings().rearrangesSums;
  const WinogradTransform* transform =
      suits ? chooseTransform(context.settings(), geometry) : nullptr;
  if (transform == nullptr) {
    return {};
  }
  return [conv = std::make_shared<const WinogradConv>(context, geometry, *transform)](
             const RunContext& run) { conv->run(run); };
}

}  // namespace linnet::cpu
