/// Winograd's method for 3 x 3 filters of bytes at unit stride. It gives the direct sums exactly.
#include "backend/cpu/kernels/integer_winograd.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "backend/cpu/ops/conv/winograd.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::IntegerTiling;

/// The weights grow 3.6 or 8 times, so many tiles must share each, and few may hang over an edge.
/// Small tiles save less, and so need more.
bool tilesPay(const Settings& settings, const ConvGeometry& geometry, const IntegerTiling& tiling) {
  constexpr int64_t kLeastColumns = 16;
  const auto isPlain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const int64_t side = tiling.outputSide;
  if (side == 0 || settings.memory == MemoryMode::kLow || geometry.inputType != kUInt8 ||
      geometry.groups != 1 || geometry.axes.size() != 2 ||
      !std::ranges::all_of(geometry.axes, isPlain) || geometry.outputChannels < kLeastColumns ||
      geometry.inputChannels < settings.kernels->integerWinograd.leastChannels) {
    return false;
  }
  const int64_t leastTiles = settings.memory == MemoryMode::kHigh || side > 2 ? 16 : 32;
  const int64_t tiles = geometry.images * ceilDivide(geometry.height().output, side) *
                        ceilDivide(geometry.width().output, side);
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

class IntegerWinograd final : public WinogradConv {
 public:
  IntegerWinograd(Context& context, const ConvGeometry& geometry, const IntegerTiling& tiling);

  /// Call once in each run.
  void fillPadding(const RunContext& run) const {
    std::fill_n(run.scratch(padding_), geometry_.inputChannels,
                input_.read(run, nullptr).zeroPoint);
  }

 private:
  /// The depth of a position is whole steps of every build's microkernels.
  static constexpr int64_t kDepthStep = 4;

  /// The sums of this many tiles wait for the epilogue in the first-level cache.
  static constexpr int64_t kTilesAtOnce = 4;

  void packFilters(Context& context, const Constant& filters);
  void transformTile(const RunContext& run, int64_t tile, const WinogradTiles::Place& place,
                     std::byte* target) const override;
  void computeBlock(const RunContext& run, const Block& block) const override;

  const IntegerTiling* tiling_;
  decltype(kernels::QuantizedKernels::finishSums) finishSums_;
  PackedWeightsPtr weights_;
  LayerInput input_;
  Scratch<uint8_t> padding_;
  Scratch<int32_t> sums_;
};

IntegerWinograd::IntegerWinograd(Context& context, const ConvGeometry& geometry,
                                 const IntegerTiling& tiling)
    : WinogradConv(context, geometry,
                   {geometry.images,
                    {geometry.height().output, tiling.outputSide, tiling.outputSide + 2},
                    {geometry.width().output, tiling.outputSide, tiling.outputSide + 2}},
                   {.format = kernels::WeightFormat::kInt16,
                    .channels = roundUp(geometry.inputChannels, kDepthStep)}),
      tiling_(&tiling),
      finishSums_(context.kernels().quantized.finishSums),
      input_(context, {context.attributes()}, kUInt8),
      padding_(context.scratch<uint8_t>(geometry.inputChannels)),
      sums_(context.workerScratch<int32_t>(kTilesAtOnce * tiling_->outputSide *
                                           tiling_->outputSide * layout().panelWidth())) {
  packFilters(context, *context.takeConstant(kProductWeights));
  context.describe(concat("int8 winograd ", tiling_->outputSide, "x", tiling_->outputSide),
                   geometry.flops());
}

void IntegerWinograd::packFilters(Context& context, const Constant& filters) {
  const int64_t channels = geometry_.inputChannels;
  const auto fill = [filters, channels, layout = layout(), tiling = tiling_](std::byte* packed,
                                                                             int64_t panel) {
    const int64_t columns = layout.columnsOf(panel);
    const int64_t depth = layout.depth();
    std::vector<int16_t> transformed(columns * depth);
    for (int64_t column = 0; column < columns; ++column) {
      const std::byte* filter = filters.blob()->address() + (layout.firstColumn(panel) + column) *
                                                                channels * IntegerTiling::kTaps;
      tiling->transformFilter(reinterpret_cast<const uint8_t*>(filter), filters.type() == kUInt8,
                              channels, &transformed[column * depth], layout.shape().segmentLength);
    }
    layout.kernel().pack({.values = {.data = transformed.data(),
                                     .type = kInt16,
                                     .depthStride = 1,
                                     .columnStride = depth}},
                         layout.shape(), columns, packed + layout.offsetOf(panel));
  };
  weights_ = context.pack(
      {.sources = {filters.blob()},
       .recipe = concat("winograd ", tiling_->outputSide, " ", layout().kernel().packing, " ",
                        filters.type(), " ", channels, "x", layout().columns()),
       .bytes = layout().bytes(),
       .pieces = layout().panelCount(),
       .fill = fill});
}

void IntegerWinograd::transformTile(const RunContext& run, int64_t /*tile*/,
                                    const WinogradTiles::Place& place, std::byte* target) const {
  const WindowAxis& height = geometry_.height();
  const WindowAxis& width = geometry_.width();
  const int64_t top = height.start(place.row * tiling_->outputSide);
  const int64_t left = width.start(place.column * tiling_->outputSide);
  const uint8_t* input = run.input<uint8_t>(0);
  const uint8_t* padding = run.scratch(padding_);
  std::array<const uint8_t*, IntegerTiling::kMostPositions> pixels{};
  auto* pixel = pixels.data();
  for (int64_t y = top; y < top + tiles_.down().side; ++y) {
    for (int64_t x = left; x < left + tiles_.across().side; ++x) {
      *pixel++ = y >= 0 && y < height.input && x >= 0 && x < width.input
                     ? input + ((place.image * height.input + y) * width.input + x) *
                                   geometry_.inputPixelStride
                     : padding;
    }
  }
  tiling_->transformInput(pixels.data(), geometry_.inputChannels, *padding,
                          reinterpret_cast<int16_t*>(target), inputStride_);
}

void IntegerWinograd::computeBlock(const RunContext& run, const Block& block) const {
  multiplyPositions(run, block, weights_->data<std::byte>());
  const int64_t side = tiling_->outputSide;
  const int64_t height = geometry_.height().output;
  const int64_t width = geometry_.width().output;
  const int64_t stride = layout().widthOf(block.panel);
  const int64_t columns = layout().columnsOf(block.panel);
  const kernels::Epilogue whole =
      epilogue_.at(run, input_.read(run, nullptr).scale, 0, layout().firstColumn(block.panel));
  const auto* bias = whole.type != kFloat32 ? static_cast<const int32_t*>(whole.bias) : nullptr;
  kernels::Epilogue epilogue = whole;
  int32_t* sums = run.scratch(sums_, block.worker);
  for (int64_t tile = 0, count = 0; tile < block.tiles; tile += count) {
    const WinogradTiles::Place place = tiles_.placeOf(block.firstTile + tile);
    count = std::min({place.leftInRow, block.tiles - tile, kTilesAtOnce});
    tiling_->transformOutput({reinterpret_cast<int32_t*>(block.products) + tile * stride, stride},
                             productStride_, count, columns, bias, {sums, stride});
    const int64_t top = place.row * side;
    const int64_t left = place.column * side;
    for (int64_t line = 0; line < std::min(side, height - top); ++line) {
      epilogue.moveWithin(whole, (place.image * height + top + line) * width + left, 0);
      finishSums_({sums + line * count * side * stride, stride},
                  std::min(count * side, width - left), columns, epilogue);
    }
  }
}

}  // namespace

bool integerWinogradPays(const Settings& settings, const ConvGeometry& geometry) {
  return std::ranges::any_of(settings.kernels->integerWinograd.tilings, [&](const auto& tiling) {
    return tilesPay(settings, geometry, tiling);
  });
}

Task planIntegerWinograd(Context& context, const ConvGeometry& geometry) {
  const Constant* filters = context.constant(kProductWeights);
  if (filters == nullptr || context.hasInput(kWeightZeroPoints)) {
    return {};
  }
  for (const IntegerTiling& tiling : context.kernels().integerWinograd.tilings) {
    if (tilesPay(context.settings(), geometry, tiling) &&
        sumsStayUnder(tiling.sumLimit, *filters, geometry.depth())) {
      return [conv = std::make_shared<const IntegerWinograd>(context, geometry, tiling)](
                 const RunContext& run) {
        conv->fillPadding(run);
        conv->run(run);
      };
    }
  }
  return {};
}

}  // namespace linnet::cpu
