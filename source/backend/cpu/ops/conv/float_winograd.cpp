#include <algorithm>
#include <array>
#include <memory>

#include "backend/cpu/ops/conv/winograd_filters.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::WinogradSquare;

/// The transforms magnify rounding, so 16-bit weights are always fp16, and the sums float32.
kernels::WeightFormat weightFormatFor(const Context& context, const ConvGeometry& geometry) {
  const bool narrows = context.settings().constantFloats != kernels::WeightFormat::kFloat32 &&
                       context.constant(kProductWeights) != nullptr &&
                       geometry.inputChannels / geometry.groups % 2 == 0;
  return narrows ? kernels::WeightFormat::kFloat16 : kernels::WeightFormat::kFloat32;
}

/// How many of `most` pixels, from `first` and a dilation apart, lie before `end`.
int pixelsBefore(int64_t end, int64_t first, int64_t dilation, int64_t most) {
  if (first >= end) {
    return 0;
  }
  return static_cast<int>(first + (most - 1) * dilation < end ? most
                                                              : ceilDivide(end - first, dilation));
}

/// A tile whose square holds an infinity, a NaN or a value that dwarfs its neighbours is computed
/// by the direct product instead, so that such a value reaches only the windows that hold it. That
/// depends on the square alone, and so not on the threads or the batch.
class FloatWinograd final : public WinogradConv {
 public:
  FloatWinograd(Context& context, const ConvGeometry& geometry, const WinogradChoice& choice);

  void prepare(const RunContext& run) const { filters_.prepare(run); }

 private:
  /// Input channels that the direct product takes at a time. It decides the order of the sums.
  static constexpr int64_t kDirectChannels = kLeastProductRows;

  /// Where a tile's first output pixel is.
  struct Corner {
    int64_t image;
    int64_t plane;  ///< Along the outer axis.
    int64_t top;
    int64_t left;
  };

  /// What the transform of a tile's input leaves for that of its output.
  struct TileNote {
    int64_t firstPixel;
    int16_t rows;
    int16_t columns;
    kernels::WinogradFit fit;
  };

  void transformTile(const RunContext& run, int64_t tile, const WinogradTiles::Place& place,
                     std::byte* target) const override;
  void computeBlock(const RunContext& run, const Block& block) const override;

  TileNote* notesOf(const RunContext& run, int64_t group) const {
    return run.scratch(notes_) + group * tiles_.count();
  }

  Corner cornerOf(const WinogradTiles::Place& place) const;

  /// The pixels that one outer tap and phase read. There are no rows if they are all padding.
  WinogradSquare inputSquare(const Corner& corner, int64_t outerTap, int64_t phase) const;
  WinogradSquare outputSquare(const TileNote& note, int64_t pixelStride) const;

  /// The input, the output and the addend of the block after this one, or nothing.
  std::array<kernels::Prefetch, 3> nextBlockOf(const RunContext& run, const Block& block) const;

  /// Adds some input channels of one part of the filter to a tile of the output. `taps` has the
  /// epilogue, and the restored panel of those channels.
  void addDirectly(const RunContext& run, int64_t group, int64_t tile, int64_t part,
                   int64_t firstChannel, int64_t channels, const Product& taps) const;

  WinogradChoice choice_;
  int64_t pieces_;
  int64_t inputPixels_;  ///< Of an image.
  int64_t outputPixels_;
  WinogradFilters filters_;
  const kernels::WinogradKernels* kernels_;
  const kernels::ProductKernel* floats_;
  Scratch<TileNote> notes_;
};

FloatWinograd::FloatWinograd(Context& context, const ConvGeometry& geometry,
                             const WinogradChoice& choice)
    : WinogradConv(context, geometry, choice.tiles(geometry.images),
                   {.format = weightFormatFor(context, geometry),
                    .channels = geometry.inputChannels / geometry.groups,
                    .parts = choice.parts()}),
      choice_(choice),
      pieces_(choice.piecesOf(0)),
      inputPixels_(geometry.total(&WindowAxis::input)),
      outputPixels_(geometry.total(&WindowAxis::output)),
      filters_(context, choice, layout(), geometry.groups),
      kernels_(&context.kernels().winograd),
      floats_(chooseKernel(context.settings(), {})),
      notes_(context.scratch<TileNote>(geometry.groups * tiles_.count())) {
  const kernels::WinogradScheme& down = choice.transform->down;
  const kernels::WinogradScheme& across = choice.transform->across;
  context.describe(
      concat("winograd ", down.tile, "x", across.tile, across.stride > 1 ? " strided" : "",
             down.kernel > 3 ? " by 5x5" : "",
             sizes_.format != kernels::WeightFormat::kFloat32 ? " of fp16 weights" : ""),
      geometry.flops());
}

FloatWinograd::Corner FloatWinograd::cornerOf(const WinogradTiles::Place& place) const {
  const int64_t planes = choice_.outer.output;
  const int64_t image = planes > 1 ? place.image / planes : place.image;
  return {image, place.image - image * planes, tiles_.down().firstPixelOf(place.row),
          tiles_.across().firstPixelOf(place.column)};
}

WinogradSquare FloatWinograd::inputSquare(const Corner& corner, int64_t outerTap,
                                          int64_t phase) const {
  const auto& [transform, outer, down, across, keepsWeights] = choice_;
  const int64_t plane = outer.start(corner.plane) + outerTap * outer.dilation;
  if (plane < 0 || plane >= outer.input) {
    return {};
  }
  const int64_t top = down.start(corner.top);
  const int64_t left = across.start(corner.left) + phase;
  const int64_t spacing = across.dilation * choice_.phases();
  const int64_t rows = transform->down.side;
  const int64_t columns = transform->across.side - transform->across.kernel + choice_.tapsOf(phase);
  const int64_t stride = geometry_.inputPixelStride;
  return {.origin = (corner.image * inputPixels_ + plane * outer.inputStep + top * down.inputStep +
                     left * across.inputStep) *
                    stride,
          .lineStride = down.dilation * down.inputStep * stride,
          .pixelStride = spacing * across.inputStep * stride,
          .firstRow = pixelsBefore(0, top, down.dilation, rows),
          .endRow = pixelsBefore(down.input, top, down.dilation, rows),
          .firstColumn = pixelsBefore(0, left, spacing, columns),
          .endColumn = pixelsBefore(across.input, left, spacing, columns)};
}

WinogradSquare FloatWinograd::outputSquare(const TileNote& note, int64_t pixelStride) const {
  return {.origin = note.firstPixel * pixelStride,
          .lineStride = choice_.down.dilation * choice_.down.outputStep * pixelStride,
          .pixelStride = choice_.across.dilation * choice_.across.outputStep * pixelStride,
          .endRow = note.rows,
          .endColumn = note.columns};
}

void FloatWinograd::transformTile(const RunContext& run, int64_t tile,
                                  const WinogradTiles::Place& place, std::byte* target) const {
  const auto& [transform, outer, down, across, keepsWeights] = choice_;
  const Corner corner = cornerOf(place);
  const int64_t squareDepth = pieces_ * sizes_.channels;
  auto* positions = reinterpret_cast<float*>(target);
  std::optional<kernels::WinogradFit> fit;
  for (int64_t tap = 0; tap < outer.kernel; ++tap) {
    for (int64_t phase = 0; phase < choice_.phases(); ++phase, positions += squareDepth) {
      const kernels::WinogradInput input{run.input<float>(0) + place.group * sizes_.channels,
                                         inputSquare(corner, tap, phase), sizes_.channels,
                                         static_cast<int>(choice_.tapsOf(phase))};
      if (input.square.endRow == 0) {
        for (int64_t position = 0; position < positions_; ++position) {
          std::fill_n(positions + position * inputStride_, squareDepth, 0.0F);
        }
        continue;
      }
      kernels::WinogradFit own =
          transform->transformInput(*transform, input, positions, inputStride_)
              ? kernels::WinogradFit{.isEven = true}
              : kernels_->fitByWindows(*transform, input);
      // The error that one square leaves in its windows of zeros might dwarf what another adds
      // there.
      own.isEven = own.isEven && (!fit || (fit->isEven && fit->zeroWindows == own.zeroWindows));
      fit = own;
    }
  }
  notesOf(run, place.group)[tile] = {
      .firstPixel = corner.image * outputPixels_ + corner.plane * outer.outputStep +
                    corner.top * down.outputStep + corner.left * across.outputStep,
      .rows = static_cast<int16_t>(
          pixelsBefore(down.output, corner.top, down.dilation, transform->down.tile)),
      .columns = static_cast<int16_t>(
          pixelsBefore(across.output, corner.left, across.dilation, transform->across.tile)),
      .fit = fit.value_or(kernels::WinogradFit{.isEven = true})};
}

/// A line has few products for each pixel, so its transforms would spend much of the time waiting
/// for memory. Along the last axis, a block is about one span of pixels.
std::array<kernels::Prefetch, 3> FloatWinograd::nextBlockOf(const RunContext& run,
                                                            const Block& block) const {
  const int64_t next = block.firstTile + block.tiles;
  if (next == tiles_.count() || tiles_.down().side > 1 || choice_.across.outputStep > 1 ||
      choice_.outer.kernel > 1 || geometry_.groups > 1) {
    return {};
  }
  const auto spanOf = [&](const void* data, int64_t first, int64_t count, int64_t imagePixels,
                          int64_t stride) {
    const int64_t pixels = geometry_.images * imagePixels;
    const int64_t pixelBytes = data != nullptr ? stride * sizeOf(kFloat32) : 0;
    first = std::min(first, pixels - 1);
    return kernels::Prefetch{static_cast<const std::byte*>(data) + first * pixelBytes,
                             std::min(count, pixels - 1 - first) * pixelBytes};
  };
  const Corner corner = cornerOf(tiles_.placeOf(next));
  const WinogradChoice::Axis& across = choice_.across;
  const int64_t line = corner.plane * choice_.down.output + corner.top;
  const int64_t count = block.tiles * tiles_.across().tile;
  const int64_t firstInput = corner.image * inputPixels_ + line * across.input +
                             corner.left * across.stride + across.extent() / 2;
  const int64_t firstOutput = corner.image * outputPixels_ + line * across.output + corner.left;
  const kernels::Epilogue epilogue = epilogue_.at(run, 1, 0, 0);
  return {spanOf(run.input(0), firstInput, count * across.stride, inputPixels_,
                 geometry_.inputPixelStride),
          spanOf(epilogue.output, firstOutput, count, outputPixels_, epilogue.outputStride),
          spanOf(epilogue.addend != epilogue.output ? epilogue.addend : nullptr, firstOutput, count,
                 outputPixels_, epilogue.addendStride)};
}

void FloatWinograd::addDirectly(const RunContext& run, int64_t group, int64_t tile, int64_t part,
                                int64_t firstChannel, int64_t channels, const Product& taps) const {
  const kernels::WinogradScheme& down = choice_.transform->down;
  const kernels::WinogradScheme& across = choice_.transform->across;
  const int64_t phase = part / pieces_ % choice_.phases();
  const WinogradSquare square =
      inputSquare(cornerOf(tiles_.placeOf(tile)), part / pieces_ / choice_.phases(), phase);
  const int64_t firstTap = part % pieces_ * across.kernel;
  std::array<float, kernels::WinogradInput::kMostPixels * kDirectChannels> pixels{};
  std::array<int64_t, kernels::WinogradScheme::kLongestSide> lineOffsets{};
  for (int64_t row = 0; row < down.side; ++row) {
    lineOffsets[row] = row * across.side * channels;
  }
  const int64_t begin = std::max<int64_t>(square.firstColumn, firstTap);
  const int64_t end = std::min<int64_t>(square.endColumn, firstTap + across.side);
  for (int row = square.firstRow; row < square.endRow; ++row) {
    for (int64_t column = begin; column < end; ++column) {
      const int64_t pixel = square.origin + row * square.lineStride + column * square.pixelStride;
      std::copy_n(run.input<float>(0) + pixel + group * sizes_.channels + firstChannel, channels,
                  &pixels[lineOffsets[row] + (column - firstTap) * channels]);
    }
  }

  const kernels::Epilogue& whole = taps.epilogue;
  const WinogradSquare output = outputSquare(notesOf(run, group)[tile], whole.outputStride);
  const WinogradSquare addend = outputSquare(notesOf(run, group)[tile], whole.addendStride);
  const int64_t realTaps = std::min<int64_t>(across.kernel, choice_.tapsOf(phase) - firstTap);
  Product line = taps;
  line.left = {.rowStride = across.stride * channels,
               .segmentLength = realTaps * channels,
               .segmentCount = down.kernel,
               .segmentOffsets = lineOffsets.data()};
  line.rows = output.endColumn;
  kernels::Epilogue& epilogue = line.epilogue;
  epilogue.outputStride = output.pixelStride;
  if (part + 1 < sizes_.parts || firstChannel + channels < sizes_.channels) {
    epilogue.activation = {};
  }
  for (int64_t row = 0; row < output.endRow; ++row) {
    line.left.data = &pixels[lineOffsets[row * down.stride]];
    epilogue.output = static_cast<float*>(whole.output) + output.origin + row * output.lineStride;
    if (part > 0 || firstChannel > 0) {
      epilogue.bias = nullptr;
      epilogue.addend = epilogue.output;
      epilogue.addendStride = epilogue.outputStride;
    } else if (whole.addend != nullptr) {
      epilogue.addend =
          static_cast<const float*>(whole.addend) + addend.origin + row * addend.lineStride;
      epilogue.addendStride = addend.pixelStride;
    }
    floats_->multiply(line);
  }
}

void FloatWinograd::computeBlock(const RunContext& run, const Block& block) const {
  filters_.prepareWorker(run, block.worker);
  auto* products = reinterpret_cast<float*>(block.products);
  const TileNote* notes = notesOf(run, block.group) + block.firstTile;
  const auto isEven = [](const TileNote& note) { return note.fit.isEven; };
  const int64_t evenTiles = filters_.isTransformed(run, block.group, block.panel, block.worker)
                                ? std::count_if(notes, notes + block.tiles, isEven)
                                : 0;
  const Product result{
      .weights = block.products,
      .columns = layout().columnsOf(block.panel),
      .width = layout().widthOf(block.panel),
      .epilogue = epilogue_.at(
          run, 1, 0, block.group * layout().columns() + layout().firstColumn(block.panel))};
  const kernels::Epilogue& epilogue = result.epilogue;

  if (evenTiles > 0) {
    multiplyPositions(run, block, filters_.data(run, block.group, block.worker),
                      nextBlockOf(run, block));
    const kernels::WinogradTransform& transform = *choice_.transform;
    kernels::WinogradOutput output{.image = static_cast<float*>(epilogue.output),
                                   .bias = static_cast<const float*>(epilogue.bias),
                                   .addend = static_cast<const float*>(epilogue.addend),
                                   .activation = epilogue.activation};
    for (int64_t tile = 0; tile < block.tiles; ++tile) {
      output.square = outputSquare(notes[tile], epilogue.outputStride);
      if (epilogue.addend != nullptr) {
        output.addendSquare = outputSquare(notes[tile], epilogue.addendStride);
      }
      if (isEven(notes[tile])) {
        output.zeroWindows = notes[tile].fit.zeroWindows;
        transform.transformOutput(transform, products + tile * result.width, productStride_,
                                  result.columns, output);
      }
    }
  }
  for (int64_t part = 0; evenTiles < block.tiles && part < sizes_.parts; ++part) {
    for (int64_t channel = 0; channel < sizes_.channels; channel += kDirectChannels) {
      const int64_t channels = std::min(kDirectChannels, sizes_.channels - channel);
      filters_.restoreTaps(run, block.group, block.panel, part, channel, channels, products,
                           block.worker);
      for (int64_t tile = 0; tile < block.tiles; ++tile) {
        if (evenTiles == 0 || !isEven(notes[tile])) {
          addDirectly(run, block.group, block.firstTile + tile, part, channel, channels, result);
        }
      }
    }
  }
}

}  // namespace

Task planFloatWinograd(Context& context, const ConvGeometry& geometry) {
  const std::optional<WinogradChoice> choice =
      chooseWinograd(context.settings(), geometry, context.constant(kProductWeights) != nullptr);
  if (!choice) {
    return {};
  }
  return [conv = std::make_shared<const FloatWinograd>(context, geometry, *choice)](
             const RunContext& run) {
    conv->prepare(run);
    conv->run(run);
  };
}

}  // namespace linnet::cpu
