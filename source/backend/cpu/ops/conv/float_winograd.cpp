#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "backend/cpu/kernels/winograd.h"
#include "backend/cpu/ops/conv/winograd.h"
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

/// Null if the direct product is cheapest.
///
/// Costs are in multiply-adds, for one image. A product costs its arithmetic or the fetching of its
/// weights, whichever is more, and a Winograd scheme adds its transforms. So a small map, whose few
/// tiles cannot hide four times the weights, takes small tiles or none; and few channels, whose
/// products are short beside their transforms, take the direct product.
const WinogradTransform* chooseTransform(const Settings& settings, const ConvGeometry& geometry) {
  if (geometry.axes.size() != 2 || geometry.groups != 1 || geometry.planarInput ||
      settings.memory == MemoryMode::kLow || !settings.rearrangesSums) {
    return nullptr;
  }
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

/// The transforms magnify rounding, so 16-bit weights are always fp16, and the sums float32.
kernels::WeightFormat weightFormatFor(const Settings& settings, const ConvGeometry& geometry) {
  const bool narrows =
      settings.constantFloats != kernels::WeightFormat::kFloat32 && geometry.inputChannels % 2 == 0;
  return narrows ? kernels::WeightFormat::kFloat16 : kernels::WeightFormat::kFloat32;
}

/// Writes the transformed weights. After them comes a byte for each panel, which is zero if its
/// transform was not finite, so that it holds the plain taps instead.
struct FloatFilterPacker {
  void operator()(std::byte* packed, int64_t panel) const {
    const int64_t width = layout.widthOf(panel);
    const int64_t first = layout.firstColumn(panel);
    const int64_t channels = layout.shape().segmentLength;
    const int64_t tapCount = int64_t{transform->kernel} * transform->kernel;
    const int64_t depth = tapCount * channels;
    kernels::Weights weights{.values = {.data = taps->address(),
                                        .offset = first * depth,
                                        .depthStride = 1,
                                        .columnStride = depth},
                             .taps = tapCount};
    if (scales != nullptr) {
      weights.scales = reinterpret_cast<const float*>(scales->aligned(sizeof(float))) + first;
    }

    // A float32 panel is plain, so it is transformed where it will stay.
    const bool narrows = layout.shape().format != kernels::WeightFormat::kFloat32;
    std::byte* target = packed + layout.offsetOf(panel);
    std::vector<float> buffer(narrows ? layout.depth() * width : 0);
    float* wide = narrows ? buffer.data() : reinterpret_cast<float*>(target);
    const auto packTaps = [&] {
      floats->pack(weights, {.depth = depth}, layout.columnsOf(panel),
                   reinterpret_cast<std::byte*>(wide));
    };
    packTaps();
    const bool isFinite = transform->transformWeights(wide, channels * width);
    if (!isFinite) {
      packTaps();
      std::fill(wide + depth * width, wide + layout.depth() * width, 0.0F);
    }
    packed[layout.bytes() + panel] = static_cast<std::byte>(isFinite);
    if (narrows) {
      layout.kernel().pack({.values = {.data = wide, .depthStride = width, .columnStride = 1}},
                           layout.shape(), width, target);
    }
  }

  PanelLayout layout;
  const WinogradTransform* transform;
  const kernels::ProductKernel* floats;
  BlobPtr taps;
  BlobPtr scales;
};

/// A tile whose square holds an infinity, a NaN or a value that dwarfs its neighbours is computed
/// by the direct product instead, so that such a value reaches only the windows that hold it. That
/// depends on the square alone, and so not on the threads or the batch.
class FloatWinograd final : public WinogradConv {
 public:
  FloatWinograd(Context& context, const ConvGeometry& geometry, const WinogradTransform& transform);

 private:
  /// Input channels that the direct product takes at a time. It decides the order of the sums.
  static constexpr int64_t kDirectChannels = kLeastProductRows;

  void transformTile(const RunContext& run, int64_t tile, std::byte* target) const override;
  void computeBlock(const RunContext& run, const Block& block) const override;

  kernels::WinogradSquare squareOf(int64_t tile, bool input, int64_t pixelStride) const;
  bool isTransformed(int64_t panel) const {
    return weights_->data<uint8_t>()[layout().bytes() + panel] != 0;
  }

  /// The transformed weights are all that is kept, so the taps are worked out from them. This
  /// writes a panel of the direct product for some input channels, [tap][channel][column].
  void restoreTaps(int64_t panel, int64_t firstChannel, int64_t channels, float* target) const;

  /// Adds some input channels' part of one tile to the output. `taps` has the epilogue, and the
  /// restored panel of those channels.
  void addDirectly(const float* input, int64_t tile, int64_t firstChannel, int64_t channels,
                   const Product& taps) const;

  const WinogradTransform* transform_;
  const kernels::ProductKernel* floats_;
  Scratch<kernels::WinogradFit> fits_;  ///< One for each tile.
};

FloatWinograd::FloatWinograd(Context& context, const ConvGeometry& geometry,
                             const WinogradTransform& transform)
    : WinogradConv(context, geometry,
                   {.format = weightFormatFor(context.settings(), geometry),
                    .tileSide = transform.tile,
                    .squareSide = transform.side,
                    .depth = geometry.inputChannels}),
      transform_(&transform),
      floats_(chooseKernel(context.settings(), {})),
      fits_(context.scratch<kernels::WinogradFit>(tiles_.count())) {
  const Constant* scales = context.takeConstant(kProductScale);
  const FloatFilterPacker packer{layout(), transform_, floats_,
                                 context.takeConstant(kProductWeights)->blob(),
                                 scales != nullptr ? scales->blob() : nullptr};
  weights_ =
      context.pack({.sources = scales != nullptr ? std::vector{packer.taps, packer.scales}
                                                 : std::vector{packer.taps},
                    .recipe = concat("winograd ", transform.tile, " of ", transform.kernel, " by ",
                                     transform.stride, " ", layout().kernel().packing, " ",
                                     sizes_.depth, "x", layout().columns()),
                    .bytes = layout().bytes() + layout().panelCount(),
                    .pieces = layout().panelCount(),
                    .fill = packer});
  context.describe(
      concat("winograd ", transform.tile, "x", transform.tile,
             transform.stride > 1 ? " strided" : "", transform.kernel > 3 ? " by 5x5" : "",
             sizes_.format != kernels::WeightFormat::kFloat32 ? " of fp16 weights" : ""),
      geometry.flops());
}

kernels::WinogradSquare FloatWinograd::squareOf(int64_t tile, bool input,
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

void FloatWinograd::transformTile(const RunContext& run, int64_t tile, std::byte* target) const {
  const float* image = run.input<float>(0);
  const kernels::WinogradSquare square = squareOf(tile, true, geometry_.inputPixelStride);
  const bool isEven = transform_->transformInput(image, square, geometry_.inputChannels,
                                                 reinterpret_cast<float*>(target), inputStride_);
  run.scratch(fits_)[tile] = isEven
                                 ? kernels::WinogradFit{.isEven = true}
                                 : transform_->fitByWindows(image, square, geometry_.inputChannels);
}

void FloatWinograd::restoreTaps(int64_t panel, int64_t firstChannel, int64_t channels,
                                float* target) const {
  const int64_t width = layout().widthOf(panel);
  for (int64_t position = 0; position < positions_; ++position) {
    layout().kernel().unpack(weights_->data<std::byte>() + layout().offsetOf(panel),
                             layout().shape(), width, position * sizes_.depth + firstChannel,
                             channels, target + position * channels * width);
  }
  if (isTransformed(panel)) {
    transform_->restoreWeights(target, channels * width);
  }
}

void FloatWinograd::addDirectly(const float* input, int64_t tile, int64_t firstChannel,
                                int64_t channels, const Product& taps) const {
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

  const kernels::Epilogue& whole = taps.epilogue;
  const kernels::WinogradSquare output = squareOf(tile, false, whole.outputStride);
  const kernels::WinogradSquare addend = squareOf(tile, false, whole.addendStride);
  Product line = taps;
  line.left = {.rowStride = transform_->stride * channels,
               .segmentLength = transform_->kernel * channels,
               .segmentCount = transform_->kernel,
               .segmentOffsets = lineOffsets.data()};
  line.rows = output.endColumn;
  kernels::Epilogue& epilogue = line.epilogue;
  if (firstChannel + channels < geometry_.inputChannels) {
    epilogue.activation = {};
  }
  for (int row = 0; row < output.endRow; ++row) {
    line.left.data = &pixels[lineOffsets[row] * transform_->stride];
    epilogue.output = static_cast<float*>(whole.output) + output.origin + row * output.lineStride;
    if (firstChannel > 0) {
      epilogue.bias = nullptr;
      epilogue.addend = epilogue.output;
      epilogue.addendStride = epilogue.outputStride;
    } else if (whole.addend != nullptr) {
      epilogue.addend =
          static_cast<const float*>(whole.addend) + addend.origin + row * addend.lineStride;
    }
    floats_->multiply(line);
  }
}

void FloatWinograd::computeBlock(const RunContext& run, const Block& block) const {
  auto* products = reinterpret_cast<float*>(block.products);
  const kernels::WinogradFit* fits = run.scratch(fits_) + block.firstTile;
  const int64_t evenTiles =
      isTransformed(block.panel)
          ? std::count_if(fits, fits + block.tiles, [](auto fit) { return fit.isEven; })
          : 0;
  const Product result{.weights = block.products,
                       .columns = layout().columnsOf(block.panel),
                       .width = layout().widthOf(block.panel),
                       .epilogue = epilogue_.at(run, 1, 0, layout().firstColumn(block.panel))};
  const kernels::Epilogue& epilogue = result.epilogue;

  if (evenTiles > 0) {
    multiplyPositions(run, block);
    kernels::WinogradOutput output{.image = static_cast<float*>(epilogue.output),
                                   .bias = static_cast<const float*>(epilogue.bias),
                                   .addend = static_cast<const float*>(epilogue.addend),
                                   .activation = epilogue.activation};
    for (int64_t tile = 0; tile < block.tiles; ++tile) {
      output.square = squareOf(block.firstTile + tile, false, epilogue.outputStride);
      if (epilogue.addend != nullptr) {
        output.addendSquare = squareOf(block.firstTile + tile, false, epilogue.addendStride);
      }
      if (fits[tile].isEven) {
        output.zeroWindows = fits[tile].zeroWindows;
        transform_->transformOutput(products + tile * result.width, productStride_, result.columns,
                                    output);
      }
    }
  }
  for (int64_t channel = 0; evenTiles < block.tiles && channel < geometry_.inputChannels;
       channel += kDirectChannels) {
    const int64_t channels = std::min(kDirectChannels, geometry_.inputChannels - channel);
    restoreTaps(block.panel, channel, channels, products);
    for (int64_t tile = 0; tile < block.tiles; ++tile) {
      if (evenTiles == 0 || !fits[tile].isEven) {
        addDirectly(run.input<float>(0), block.firstTile + tile, channel, channels, result);
      }
    }
  }
}

}  // namespace

bool floatWinogradPays(const Settings& settings, const ConvGeometry& geometry) {
  return chooseTransform(settings, geometry) != nullptr;
}

Task planFloatWinograd(Context& context, const ConvGeometry& geometry) {
  const WinogradTransform* transform = chooseTransform(context.settings(), geometry);
  if (transform == nullptr || context.constant(kProductWeights) == nullptr) {
    return {};
  }
  return [conv = std::make_shared<const FloatWinograd>(context, geometry, *transform)](
             const RunContext& run) { conv->run(run); };
}

}  // namespace linnet::cpu
