#include <algorithm>
#include <array>
#include <memory>

#include "backend/cpu/kernels/winograd.h"
#include "backend/cpu/ops/conv/linear_plans.h"
#include "backend/cpu/ops/conv/winograd_tiles.h"
#include "backend/cpu/ops/conv/winograd_weights.h"
#include "backend/cpu/product/product_inputs.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::WinogradTransform;

int64_t positionsOf(const WinogradTransform& transform) {
  return int64_t{transform.side} * transform.side;
}

bool computes(const WinogradTransform& transform, const ConvGeometry& geometry) {
  return std::all_of(geometry.axes.begin(), geometry.axes.end(), [&](const WindowAxis& axis) {
    const bool windowsReachImage =
        axis.input > 0 && axis.padBefore < axis.kernel && axis.start(axis.output - 1) < axis.input;
    return axis.kernel == transform.kernel && axis.stride == transform.stride &&
           axis.dilation == 1 && windowsReachImage;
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
///
/// A tile whose square holds an infinity, a NaN or a value that dwarfs its neighbours is computed
/// by the direct product instead, so that such a value reaches only the windows that hold it. That
/// depends on the square alone, and so not on the threads or the batch.
class WinogradConv {
 public:
  WinogradConv(Context& context, const ConvGeometry& geometry, const WinogradTransform& transform);

  void run(const RunContext& run) const;

 private:
  /// Input channels that the direct product takes at a time. It decides the order of the sums.
  static constexpr int64_t kDirectChannels = 8;

  const PanelLayout& layout() const { return weights_.layout(); }
  int64_t firstTileOf(int64_t block) const { return tiles_.count() * block / blockCount_; }
  kernels::WinogradSquare squareOf(int64_t tile, bool input, int64_t pixelStride) const;
  void transformTiles(const RunContext& run, int64_t begin, int64_t end, float* target) const;
  void computePanel(const RunContext& run, const float* transformed, int64_t firstTile,
                    int64_t tiles, int64_t panel, int worker) const;
  void multiplyPositions(const float* transformed, int64_t firstTile, int64_t tiles, int64_t panel,
                         float* products) const;

  /// Adds some input channels' part of one tile to the output. `whole` holds the epilogue, and the
  /// restored taps of those channels.
  void addDirectly(const float* input, int64_t tile, int64_t firstChannel, int64_t channels,
                   const kernels::Product& whole, int64_t weightStride) const;

  ConvGeometry geometry_;
  const WinogradTransform* transform_;
  WinogradWeights weights_;
  Epilogue epilogue_;
  int64_t positions_;
  WinogradTiles tiles_;
  int64_t inputWidth_;
  int64_t blockCount_ = 1;

  /// With few tiles, threads transform them together and then take different panels.
  bool sharesInput_ = false;
  int64_t inputPositionStride_ = 0;
  int64_t productPositionStride_ = 0;
  Scratch<float> transformed_;
  Scratch<float> products_;             ///< Also holds the taps of the direct product.
  Scratch<kernels::WinogradFit> fits_;  ///< One for each tile.
};

WinogradConv::WinogradConv(Context& context, const ConvGeometry& geometry,
                           const WinogradTransform& transform)
    : geometry_(geometry),
      transform_(&transform),
      weights_(context, transform, geometry.inputChannels, geometry.outputChannels),
      epilogue_(context, {}, context.attributes()),
      positions_(positionsOf(transform)),
      tiles_(geometry, transform),
      inputWidth_(roundUp(geometry.inputChannels, context.kernels().lanes)) {
  epilogue_.allowInPlace(context);

  // Each block reads all the weights, so larger weights call for larger blocks.
  const int64_t cacheFloats = context.settings().level2CacheBytes / int64_t{sizeof(float)};
  const int64_t tileRows = layout().gemm().tileRows;
  const int64_t tileSize = positions_ * (inputWidth_ + layout().panelWidth());
  const bool weightsStayCached = weights_.size() < cacheFloats * 2 / 3;
  const int64_t goodTiles =
      weightsStayCached ? 2 * tileRows
                        : std::clamp(cacheFloats * 3 / 4 / tileSize, 4 * tileRows, 8 * tileRows);
  blockCount_ = std::max<int64_t>((tiles_.count() + goodTiles / 2) / goodTiles, 1);
  const int64_t workers = context.workerCount();
  sharesInput_ = blockCount_ < workers && layout().panelCount() > 1;
  if (!sharesInput_) {
    blockCount_ = std::min(roundUp(blockCount_, workers), tiles_.count());
  }

  // The extra cache line keeps positions from falling into the same cache sets.
  constexpr int64_t kLineFloats = kAlignment / sizeof(float);
  const auto strideFor = [](int64_t size) { return roundUp(size, 2 * kLineFloats) + kLineFloats; };
  const int64_t blockTiles = ceilDivide(tiles_.count(), blockCount_);
  inputPositionStride_ = strideFor((sharesInput_ ? tiles_.count() : blockTiles) * inputWidth_);
  productPositionStride_ = strideFor(std::max(blockTiles, kDirectChannels) * layout().panelWidth());
  transformed_ = sharesInput_ ? context.scratch<float>(positions_ * inputPositionStride_)
                              : context.workerScratch<float>(positions_ * inputPositionStride_);
  products_ = context.workerScratch<float>(positions_ * productPositionStride_);
  fits_ = context.scratch<kernels::WinogradFit>(tiles_.count());
  context.describe(
      concat("winograd ", transform.tile, "x", transform.tile,
             transform.stride > 1 ? " strided" : "", transform.kernel > 3 ? " by 5x5" : "",
             weights_.areHalves() ? " of fp16 weights" : ""),
      geometry.flops());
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
    const float* image = run.input<float>(0);
    const kernels::WinogradSquare square = squareOf(tile, true, geometry_.inputPixelStride);
    const bool isEven =
        transform_->transformInput(image, square, geometry_.inputChannels,
                                   target + (tile - begin) * inputWidth_, inputPositionStride_);
    run.scratch(fits_)[tile] =
        isEven ? kernels::WinogradFit{.isEven = true}
               : transform_->fitByWindows(image, square, geometry_.inputChannels);
  }
}

void WinogradConv::multiplyPositions(const float* transformed, int64_t firstTile, int64_t tiles,
                                     int64_t panel, float* products) const {
  const int64_t stride = layout().strideOf(panel);
  kernels::Product product{.input = {.rowStride = inputWidth_, .runLength = layout().depth()},
                           .columns = stride,
                           .outputStride = stride};
  for (int row = 0; row < transform_->side; ++row) {
    for (int column = 0; column < transform_->side; ++column) {
      const int position = row * transform_->side + column;
      const WinogradTiles::Range needed = tiles_.needing(row, column);
      const int64_t first = std::clamp<int64_t>(needed.begin - firstTile, 0, tiles);
      product.rows = std::clamp(needed.end - firstTile, first, tiles) - first;
      product.input.data = transformed + position * inputPositionStride_ + first * inputWidth_;
      product.output = products + position * productPositionStride_ + first * stride;
      weights_.multiply(product, panel, position);
    }
  }
}

void WinogradConv::addDirectly(const float* input, int64_t tile, int64_t firstChannel,
                               int64_t channels, const kernels::Product& whole,
                               int64_t weightStride) const {
  constexpr int64_t kLongestSide = kernels::WinogradTransform::kLongestSide;
  const int64_t lineSize = transform_->side * channels;
  const kernels::WinogradSquare square = squareOf(tile, true, geometry_.inputPixelStride);
  std::array<float, kLongestSide * kLongestSide * kDirectChannels> pixels{};
  std::array<int64_t, kLongestSide> lineOffsets{};
  for (int row = 0; row < transform_->side; ++row) {
    lineOffsets[row] = row * lineSize;
  }
  for (int row = square.firstRow; row < square.endRow; ++row) {
    for (int column = square.firstColumn; column < square.endColumn; ++column) {
      const int64_t pixel = square.origin + row * square.lineStride + column * square.pixelStride;
      std::copy_n(input + pixel + firstChannel, channels,
                  &pixels[lineOffsets[row] + column * channels]);
    }
  }

  const kernels::WinogradSquare output = squareOf(tile, false, whole.outputStride);
  const kernels::WinogradSquare addend = squareOf(tile, false, whole.addendStride);
  kernels::Product line = whole;
  line.input = {.rowStride = transform_->stride * channels,
                .runLength = transform_->kernel * channels,
                .runCount = transform_->kernel,
                .runOffsets = lineOffsets.data()};
  line.rows = output.endColumn;
  if (firstChannel + channels < geometry_.inputChannels) {
    line.activation = {};
  }
  for (int row = 0; row < output.endRow; ++row) {
    line.input.data = &pixels[lineOffsets[row] * transform_->stride];
    line.output = whole.output + output.origin + row * output.lineStride;
    if (firstChannel > 0) {
      line.bias = nullptr;
      line.addend = line.output;
      line.addendStride = line.outputStride;
    } else if (whole.addend != nullptr) {
      line.addend = whole.addend + addend.origin + row * addend.lineStride;
    }
    layout().gemm().multiply(line, weightStride, {});
  }
}

void WinogradConv::computePanel(const RunContext& run, const float* transformed, int64_t firstTile,
                                int64_t tiles, int64_t panel, int worker) const {
  const int64_t stride = layout().strideOf(panel);
  float* products = run.scratch(products_, worker);
  const kernels::WinogradFit* fits = run.scratch(fits_) + firstTile;
  const int64_t evenTiles =
      weights_.isTransformed(panel)
          ? std::count_if(fits, fits + tiles, [](auto fit) { return fit.isEven; })
          : 0;
  kernels::Product result{.weights = products, .columns = layout().columnsOf(panel)};
  epilogue_.finishInto(result, run, 0, layout().firstColumn(panel));

  if (evenTiles > 0) {
    multiplyPositions(transformed, firstTile, tiles, panel, products);
    kernels::WinogradOutput output{.image = result.output,
                                   .bias = result.bias,
                                   .addend = result.addend,
                                   .activation = result.activation};
    for (int64_t tile = 0; tile < tiles; ++tile) {
      output.square = squareOf(firstTile + tile, false, result.outputStride);
      if (result.addend != nullptr) {
        output.addendSquare = squareOf(firstTile + tile, false, result.addendStride);
      }
      if (fits[tile].isEven) {
        output.zeroWindows = fits[tile].zeroWindows;
        transform_->transformOutput(products + tile * stride, productPositionStride_,
                                    result.columns, output);
      }
    }
  }
  for (int64_t channel = 0; evenTiles < tiles && channel < geometry_.inputChannels;
       channel += kDirectChannels) {
    const int64_t channels = std::min(kDirectChannels, geometry_.inputChannels - channel);
    weights_.restoreTaps(panel, channel, channels, products);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      if (evenTiles == 0 || !fits[tile].isEven) {
        addDirectly(run.input<float>(0), firstTile + tile, channel, channels, result, stride);
      }
    }
  }
}

void WinogradConv::run(const RunContext& run) const {
  const int64_t panels = layout().panelCount();
  const auto tileValues = static_cast<double>(positions_ * inputWidth_);
  const double blockFlops =
      2 * tileValues *
      static_cast<double>(layout().columns() * ceilDivide(tiles_.count(), blockCount_));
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
