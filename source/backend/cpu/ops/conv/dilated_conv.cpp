/// The output is cut into rectangles, in each of which the same taps fall inside the input. A
/// rectangle is then a product for each of those taps, whose rows are read from the input where
/// they lie. Its sums gather in scratch, as the rows of a product's result must be evenly spaced.
#include "backend/cpu/ops/conv/dilated_conv.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/cpu/product/layer.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// Outputs along an axis that have the same taps inside the input.
struct TapBand {
  int64_t first;
  int64_t count;
  WindowAxis::Taps taps;

  int64_t tapCount() const { return taps.end - taps.begin; }
};

/// Those that would be longer than `most` are cut evenly.
std::vector<TapBand> bandsOf(const WindowAxis& axis, int64_t most) {
  const auto firstFrom = [&](int64_t pixel, int64_t tap) {
    return ceilDivide(pixel + axis.padBefore - tap * axis.dilation, axis.stride);
  };
  std::vector<TapBand> bands;
  for (int64_t first = 0; first < axis.output; first += bands.back().count) {
    // A band ends where the tap before its first enters the input, or its last leaves.
    const WindowAxis::Taps taps = axis.tapsInside(first);
    const int64_t enters = taps.begin > 0 ? firstFrom(0, taps.begin - 1) : axis.output;
    const int64_t leaves =
        taps.end > taps.begin ? firstFrom(axis.input, taps.end - 1) : axis.output;
    const int64_t count = std::min({enters, leaves, axis.output}) - first;
    bands.push_back({first, ceilDivide(count, ceilDivide(count, most)), taps});
  }
  return bands;
}

class DilatedConv {
 public:
  DilatedConv(Context& context, const ConvGeometry& geometry);

  void run(const RunContext& run) const;

 private:
  /// Enough to repay reading a panel's weights, and few enough that the sums stay in the cache.
  static constexpr int64_t kMostPixels = 256;
  static constexpr int64_t kMostColumns = 64;

  void computeRectangle(const RunContext& run, int64_t image, const TapBand& down,
                        const TapBand& across, int64_t panel, int worker) const;

  ConvGeometry geometry_;
  PackedMatrices weights_;
  LayerEpilogue epilogue_;
  Multiplier multiplier_;
  std::vector<TapBand> columns_;
  std::vector<TapBand> rows_;
  Scratch<float> sums_;
};

DilatedConv::DilatedConv(Context& context, const ConvGeometry& geometry)
    : geometry_(geometry),
      weights_(context,
               PanelLayout(context.settings(), {.rows = kMostPixels, .depth = geometry.depth()},
                           geometry.outputChannels),
               {.values = {kProductWeights, 1, geometry.depth()},
                .taps = geometry.total(&WindowAxis::kernel),
                .scales = {kProductScale}}),
      epilogue_(context, {context.attributes()}),
      multiplier_(context, {weights_.layout()}),
      columns_(
          bandsOf(geometry.width(), geometry.height().output > 1 ? kMostColumns : kMostPixels)),
      rows_(bandsOf(geometry.height(),
                    kMostPixels / std::ranges::max(columns_, {}, &TapBand::count).count)),
      sums_(context.workerScratch<float>(kMostPixels * weights_.layout().panelWidth())) {
  context.describe("gemm without padding", geometry.flops());
}

void DilatedConv::computeRectangle(const RunContext& run, int64_t image, const TapBand& down,
                                   const TapBand& across, int64_t panel, int worker) const {
  const WindowAxis& height = geometry_.height();
  const WindowAxis& width = geometry_.width();
  const PanelLayout& layout = weights_.layout();
  const int64_t columns = layout.columnsOf(panel);
  const int64_t sumStride = layout.panelWidth();
  const kernels::Epilogue result =
      epilogue_.at(run, 1, (image * height.output + down.first) * width.output + across.first,
                   layout.firstColumn(panel));
  const auto forEachPixel = [&](const auto& body) {
    float* sums = run.scratch(sums_, worker);
    for (int64_t row = 0; row < down.count; ++row) {
      for (int64_t column = 0; column < across.count; ++column, sums += sumStride) {
        body(row * width.output + column, sums);
      }
    }
  };
  if (const auto* addend = static_cast<const float*>(result.addend)) {
    forEachPixel([&](int64_t pixel, float* sums) {
      std::copy_n(addend + pixel * result.addendStride, columns, sums);
    });
  }

  const int64_t stride = geometry_.inputPixelStride;
  float* sums = run.scratch(sums_, worker);
  Product product{.left = {.rowStride = width.stride * stride,
                           .segmentLength = geometry_.inputChannels,
                           .rowsPerLine = across.count,
                           .lineStride = height.stride * width.input * stride},
                  .rows = down.count * across.count,
                  .weights = weights_.matrix(run),
                  .epilogue = {.output = sums,
                               .outputStride = sumStride,
                               .bias = result.bias,
                               .addend = result.addend != nullptr ? sums : nullptr,
                               .addendStride = sumStride}};
  for (int64_t row = down.taps.begin; row < down.taps.end; ++row) {
    for (int64_t column = across.taps.begin; column < across.taps.end; ++column) {
      const int64_t y = height.start(down.first) + row * height.dilation;
      const int64_t x = width.start(across.first) + column * width.dilation;
      product.left.data =
          run.input<float>(0) + ((image * height.input + y) * width.input + x) * stride;
      if (row + 1 == down.taps.end && column + 1 == across.taps.end) {
        product.epilogue.activation = result.activation;
      }
      multiplier_.multiplyRange(
          run, product,
          {.firstColumn = layout.firstColumn(panel),
           .endColumn = layout.firstColumn(panel + 1),
           .firstStep = (row * width.kernel + column) * geometry_.inputChannels},
          worker);
      product.epilogue.bias = nullptr;
      product.epilogue.addend = sums;
    }
  }
  forEachPixel([&](int64_t pixel, const float* finished) {
    std::copy_n(finished, columns,
                static_cast<float*>(result.output) + pixel * result.outputStride);
  });
}

void DilatedConv::run(const RunContext& run) const {
  weights_.prepare(run);
  const Dims items{geometry_.images, std::ssize(rows_), std::ssize(columns_),
                   weights_.layout().panelCount()};
  const int64_t count = elementCount(items);
  const Loop loop{.count = count, .flopsPerItem = geometry_.flops() / static_cast<double>(count)};
  forEachItem(run, loop, [&](int64_t item, int worker, CancelPoll&) {
    const Dims place = unflatten(item, items);
    computeRectangle(run, place[0], rows_[place[1]], columns_[place[2]], place[3], worker);
  });
}

}  // namespace

double costWithoutPadding(const Settings& settings, const ConvGeometry& geometry) {
  // With fewer channels, storing the sums after each tap would take a clear share of the time.
  constexpr int64_t kLeastChannels = 16;
  const bool wantsNarrowWeights = settings.memory == MemoryMode::kLow &&
                                  settings.constantFloats != kernels::WeightFormat::kFloat32;
  if (geometry.axes.size() != 2 || geometry.groups != 1 || geometry.planarInput ||
      geometry.inputChannels < kLeastChannels || geometry.total(&WindowAxis::dilation) == 1 ||
      wantsNarrowWeights) {
    return 1;
  }
  // Each rectangle fetches the weights of its taps, which takes as long as this many of its pixels.
  constexpr double kPixelsPerFetch = 6;
  double products = 1;
  double fetches = kPixelsPerFetch;
  double direct = 1;
  for (const WindowAxis& axis : geometry.axes) {
    double pairs = 0;
    double taps = 0;
    for (const TapBand& band : bandsOf(axis, axis.output)) {
      if (band.tapCount() == 0) {
        return 1;
      }
      taps += static_cast<double>(band.tapCount());
      pairs += static_cast<double>(band.tapCount()) * static_cast<double>(band.count);
    }
    products *= pairs;
    fetches *= taps;
    direct *= static_cast<double>(axis.kernel) * static_cast<double>(axis.output);
  }
  return std::min((products + fetches) / direct, 1.0);
}

Task planDilatedConv(Context& context, const ConvGeometry& geometry) {
  // A long axis with a little padding gains too little.
  constexpr double kMostCost = 0.95;
  if (costWithoutPadding(context.settings(), geometry) > kMostCost) {
    return {};
  }
  return [conv = std::make_shared<const DilatedConv>(context, geometry)](const RunContext& run) {
    conv->run(run);
  };
}

}  // namespace linnet::cpu
