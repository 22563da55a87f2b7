#include "backend/cpu/kernels/depthwise.h"

#include "backend/cpu/kernels/simd/epilogue.h"
#include "backend/cpu/kernels/simd/slide_window.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

/// Output pixels whose sums are held in registers. They share each load of the input.
constexpr int kTilePixels = 7;

/// The bits from `begin` up to `end`, which may lie outside the word.
HWY_INLINE uint32_t bitRange(int64_t begin, int64_t end) {
  const auto below = [](int64_t bit) { return (uint32_t{1} << HWY_MIN(HWY_MAX(bit, 0), 31)) - 1; };
  return below(end) & ~below(begin);
}

/// One vector of channels, for the tile of pixels from `x`. Bit i of `inside` says whether the
/// tile's input column i exists, which spares a padded copy.
template <int kWidth, int kStride, bool kPartial>
HWY_INLINE void convolveTile(const WindowRow& row, const DepthwiseFilter& filter, int64_t x,
                             uint32_t inside, int64_t channel) {
  constexpr int kColumns = (kTilePixels - 1) * kStride + kWidth;
  const int64_t count = row.channels - channel;
  const auto loadChannels = [&](const float* pixel) LINNET_INLINE {
    return kPartial ? loadFirst(pixel, count) : load(pixel);
  };
  const Vector bias = filter.bias != nullptr ? loadChannels(filter.bias + channel) : zero();
  Vector sums[kTilePixels];
  unroll<kTilePixels>([&](auto pixel) LINNET_INLINE { sums[pixel] = bias; });

  const float* weights = filter.weights + channel / kLanes * filter.vectorStride;
  const int64_t inputStride = row.inputStride;
  const int64_t origin = (x * kStride - row.padBefore) * inputStride + channel;
  for (int64_t line = 0; line < row.inputRowCount; ++line) {
    Vector taps[kWidth];
    unroll<kWidth>([&](auto tap) LINNET_INLINE { taps[tap] = load(weights + tap * kLanes); });
    weights += int64_t{kWidth} * kLanes;
    const float* inputRow = row.inputRows[line];
    unroll<kColumns>([&](auto column) LINNET_INLINE {
      if (HWY_LIKELY((inside >> column & 1) != 0)) {
        const Vector input = loadChannels(inputRow + (origin + column * inputStride));
        unroll<kTilePixels>([&](auto pixel) LINNET_INLINE {
          constexpr int kTap = decltype(column)::value - decltype(pixel)::value * kStride;
          if constexpr (kTap >= 0 && kTap < kWidth) {
            sums[pixel] = hn::MulAdd(input, taps[kTap], sums[pixel]);
          }
        });
      }
    });
  }

  if (isClamp(filter.activation)) {
    const Vector low = splat(filter.activation.alpha);
    const Vector high = splat(filter.activation.beta);
    unroll<kTilePixels>([&](auto pixel)
                            LINNET_INLINE { sums[pixel] = clampResult(sums[pixel], low, high); });
  }
  const int64_t pixels = row.outputWidth - x;
  const int64_t outputStride = row.outputStride;
  float* output = row.output + x * outputStride + channel;
  unroll<kTilePixels>([&](auto pixel) LINNET_INLINE {
    if (HWY_LIKELY(pixel < pixels)) {
      storeFirst(sums[pixel], output + pixel * outputStride, kPartial ? count : kLanes);
    }
  });
}

template <int kWidth, int kStride>
void convolveInTiles(const WindowRow& sharedRow, const DepthwiseFilter& sharedFilter) {
  // Copies, so that the compiler knows that no store changes them.
  const WindowRow row = sharedRow;
  const DepthwiseFilter filter = sharedFilter;
  for (int64_t x = 0; x < row.outputWidth; x += kTilePixels) {
    const int64_t origin = x * kStride - row.padBefore;
    const uint32_t inside = bitRange(-origin, row.inputWidth - origin);
    int64_t channel = 0;
    for (; channel + kLanes <= row.channels; channel += kLanes) {
      convolveTile<kWidth, kStride, false>(row, filter, x, inside, channel);
    }
    if (kLanes > 1 && channel < row.channels) {
      convolveTile<kWidth, kStride, true>(row, filter, x, inside, channel);
    }
    if (appliesAfterStore(filter.activation)) {
      activateBlock(row.output + x * row.outputStride, row.outputStride,
                    HWY_MIN(row.outputWidth - x, kTilePixels), row.channels, filter.activation);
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

struct TiledWindow {
  int width;
  int stride;
  void (*convolve)(const WindowRow&, const DepthwiseFilter&);
};

constexpr TiledWindow kTiledWindows[] = {
    {3, 1, convolveInTiles<3, 1>}, {3, 2, convolveInTiles<3, 2>}, {5, 1, convolveInTiles<5, 1>},
    {5, 2, convolveInTiles<5, 2>}, {7, 1, convolveInTiles<7, 1>},
};

void convolveDepthwiseRow(const WindowRow& row, const DepthwiseFilter& filter) {
  for (const TiledWindow& window : kTiledWindows) {
    if (window.width == row.kernelWidth && window.stride == row.stride && row.dilation == 1) {
      window.convolve(row, filter);
      return;
    }
  }
  convolveAnyWindow(row, filter);
}

}  // namespace

extern constinit const DepthwiseKernels kDepthwise{.convolveRow = convolveDepthwiseRow};

}  // namespace linnet::kernels::LINNET_TIER
