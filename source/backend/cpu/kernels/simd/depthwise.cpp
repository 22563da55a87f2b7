#include "backend/cpu/kernels/depthwise.h"

#include "backend/cpu/kernels/simd/epilogue.h"
#include "backend/cpu/kernels/simd/slide_window.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

/// A window that is `kWidth` wide, over `kPixels` outputs whose sums are held in registers and
/// share each load of the input. Only the first and last kEdge columns may lie in the padding.
template <int kWidth, int kStride, int kPixels>
struct DepthwiseTile {
  static constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  static constexpr int kEdge = kWidth / 2;

  /// The columns from `firstColumn` up to `endColumn` exist, which spares a padded copy.
  int64_t firstColumn;
  int64_t endColumn;
  int64_t inputOffset;
  float* output;

  /// One vector of channels.
  template <bool kPartial>
  HWY_INLINE void convolve(const WindowRow& row, const DepthwiseFilter& filter, int64_t channel,
                           const float* weights) const {
    const int64_t count = kPartial ? row.channels - channel : kLanes;
    const auto loadChannels = [&](const float* pixel) LINNET_INLINE {
      return kPartial ? loadFirst(pixel, count) : load(pixel);
    };
    const Vector bias = filter.bias != nullptr ? loadChannels(filter.bias + channel) : zero();
    Vector sums[kPixels];
    unroll<kPixels>([&](auto pixel) LINNET_INLINE { sums[pixel] = bias; });

    for (int64_t line = 0; line < row.inputRowCount; ++line) {
      Vector taps[kWidth];
      unroll<kWidth>([&](auto tap) LINNET_INLINE { taps[tap] = load(weights + tap * kLanes); });
      weights += int64_t{kWidth} * kLanes;
      Cursor<const float> pixels(row.inputRows[line], inputOffset + channel, row.inputStride);
      unroll<kColumns>([&](auto column) LINNET_INLINE {
        const float* source = pixels.next();
        if ((column < kEdge && column < firstColumn) ||
            (column >= kColumns - kEdge && column >= endColumn)) {
          return;
        }
        const Vector input = inRegister(loadChannels(source));
        unroll<kPixels>([&](auto pixel) LINNET_INLINE {
          constexpr int kTap = decltype(column)::value - decltype(pixel)::value * kStride;
          if constexpr (kTap >= 0 && kTap < kWidth) {
            sums[pixel] = hn::MulAdd(input, taps[kTap], sums[pixel]);
          }
        });
      });
    }

    if (isClamp(filter.activation)) {
      const Vector low = splat(filter.activation.alpha);
      const Vector high = splat(filter.activation.beta);
      unroll<kPixels>([&](auto pixel)
                          LINNET_INLINE { sums[pixel] = clampResult(sums[pixel], low, high); });
    }
    Cursor<float> targets(output, channel, row.outputStride);
    unroll<kPixels>([&](auto pixel)
                        LINNET_INLINE { storeFirst(sums[pixel], targets.next(), count); });
  }
};

/// The last tile overlaps the one before, so that every tile is whole.
template <int kWidth, int kStride, int kPixels>
void convolveInTiles(const WindowRow& row, const DepthwiseFilter& filter) {
  for (int64_t next = 0; next < row.outputWidth; next += kPixels) {
    const int64_t x = HWY_MIN(next, row.outputWidth - kPixels);
    const int64_t origin = x * kStride - row.padBefore;
    const DepthwiseTile<kWidth, kStride, kPixels> tile{-origin, row.inputWidth - origin,
                                                       origin * row.inputStride,
                                                       row.output + x * row.outputStride};
    const float* weights = filter.weights;
    int64_t channel = 0;
    for (; channel + kLanes <= row.channels; channel += kLanes) {
      tile.template convolve<false>(row, filter, channel, weights);
      weights += filter.vectorStride;
    }
    if (kLanes > 1 && channel < row.channels) {
      tile.template convolve<true>(row, filter, channel, weights);
    }
    if (appliesAfterStore(filter.activation)) {
      activateBlock(tile.output, row.outputStride, kPixels, row.channels, filter.activation);
    }
  }
}

void convolveAnyWindow(const WindowRow& row, const DepthwiseFilter& filter) {
  slideWindow(
      row,
      [&](int64_t channel, int64_t count) LINNET_INLINE {
        return filter.bias != nullptr ? loadFirst(filter.bias + channel, count) : zero();
      },
      [&](Vector sum, Vector input, int64_t channel, int64_t tap) LINNET_INLINE {
        const float* weights = filter.weights + channel / kLanes * filter.vectorStride;
        return hn::MulAdd(input, load(weights + tap * kLanes), sum);
      },
      [](Vector sum, int64_t) LINNET_INLINE { return sum; });
  if (filter.activation.kind != Activation::Kind::kNone) {
    activateBlock(row.output, row.outputStride, row.outputWidth, row.channels, filter.activation);
  }
}

using RowConvolver = void (*)(const WindowRow&, const DepthwiseFilter&);

/// Maps are often a multiple of 7 or of 8 wide. The narrow tile is for the smallest.
constexpr int kTileWidths[] = {8, 7, 4};

struct TiledWindow {
  int width;
  int stride;
  RowConvolver byTileWidth[3];
};

template <int kWidth, int kStride>
constexpr TiledWindow tiledWindow() {
  return {kWidth,
          kStride,
          {convolveInTiles<kWidth, kStride, kTileWidths[0]>,
           convolveInTiles<kWidth, kStride, kTileWidths[1]>,
           convolveInTiles<kWidth, kStride, kTileWidths[2]>}};
}

constexpr TiledWindow kTiledWindows[] = {tiledWindow<3, 1>(), tiledWindow<3, 2>(),
                                         tiledWindow<5, 1>(), tiledWindow<5, 2>(),
                                         tiledWindow<7, 1>()};

/// Null if no tile fits.
RowConvolver chooseTile(const TiledWindow& window, int64_t width) {
  RowConvolver best = nullptr;
  int64_t leastCost = INT64_MAX;
  unroll<3>([&](auto index) LINNET_INLINE {
    // A tile costs its pixels, and about two more to begin and end.
    constexpr int kPixels = kTileWidths[index];
    const int64_t cost = (width + kPixels - 1) / kPixels * (kPixels + 2);
    if (kPixels <= width && cost < leastCost) {
      leastCost = cost;
      best = window.byTileWidth[index];
    }
  });
  return best;
}

void convolveDepthwiseRow(const WindowRow& row, const DepthwiseFilter& filter) {
  const int64_t padAfter =
      (row.outputWidth - 1) * row.stride + row.kernelWidth - row.padBefore - row.inputWidth;
  const bool suits = row.dilation == 1 && HWY_MAX(row.padBefore, padAfter) <= row.kernelWidth / 2;
  for (const TiledWindow& window : kTiledWindows) {
    if (suits && window.width == row.kernelWidth && window.stride == row.stride) {
      if (const RowConvolver convolve = chooseTile(window, row.outputWidth)) {
        convolve(row, filter);
        return;
      }
    }
  }
  convolveAnyWindow(row, filter);
}

}  // namespace

extern constinit const DepthwiseKernels kDepthwise{.convolveRow = convolveDepthwiseRow};

}  // namespace linnet::kernels::LINNET_TIER
