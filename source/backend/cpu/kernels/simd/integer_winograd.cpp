#include "backend/cpu/kernels/integer_winograd.h"

#include "backend/cpu/kernels/simd/integer_tiles.h"

namespace linnet::kernels::LINNET_TIER {

#if defined(LINNET_HAS_WIDE_DOT)

namespace {

using ShortDot = WideDot<int16_t>;
using ShortTag = hn::Repartition<int16_t, IntTag>;
using Shorts = hn::Vec<ShortTag>;

constexpr int kShortLanes = 2 * kLanes;
constexpr int kInputSide = IntegerWinogradKernels::kInputSide;
constexpr int kOutputSide = IntegerWinogradKernels::kOutputSide;
constexpr int kFilterSide = 3;

HWY_INLINE void transformFilterLine(int first, int middle, int last, int (&line)[kInputSide]) {
  line[0] = 2 * first;
  line[1] = first + middle + last;
  line[2] = first - middle + last;
  line[3] = 2 * last;
}

void packIntegerFilters(const IntegerWeights& weights, int64_t channels, int64_t columns,
                        int16_t* panels) {
  const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
  const int64_t panelSize =
      (channels + ShortDot::kDepth - 1) / ShortDot::kDepth * ShortDot::kDepth * width;
  __builtin_memset(panels, 0, IntegerWinogradKernels::kPositions * panelSize * sizeof(int16_t));
  const uint8_t flip = weights.isUnsigned ? 0x80 : 0;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t column = 0; column < columns; ++column) {
      const auto tap = [&](int y, int x) LINNET_INLINE {
        const int64_t step = (channel * kFilterSide + y) * kFilterSide + x;
        return static_cast<int8_t>(
            weights.data[column * weights.columnStride + step * weights.depthStride] ^ flip);
      };
      int rows[kFilterSide][kInputSide];
      unroll<kFilterSide>([&](auto y) LINNET_INLINE {
        transformFilterLine(tap(y, 0), tap(y, 1), tap(y, 2), rows[y]);
      });
      int16_t* target = panels + packedIndex<ShortDot>(channel, column, width);
      unroll<kInputSide>([&](auto x) LINNET_INLINE {
        int line[kInputSide];
        transformFilterLine(rows[0][x], rows[1][x], rows[2][x], line);
        unroll<kInputSide>([&](auto y) LINNET_INLINE {
          target[(y * kInputSide + x) * panelSize] = static_cast<int16_t>(line[y]);
        });
      });
    }
  }
}

/// One of the four values that a line of four inputs becomes.
template <int kIndex, typename InputAt>
HWY_INLINE Shorts transformedInput(const InputAt& inputAt) {
  constexpr int kTerms[kInputSide][2] = {{0, 2}, {1, 2}, {2, 1}, {1, 3}};
  const Shorts first = inputAt(kTerms[kIndex][0]);
  const Shorts second = inputAt(kTerms[kIndex][1]);
  return kIndex == 1 ? hn::Add(first, second) : hn::Sub(first, second);
}

void transformBytes(const uint8_t* const* pixels, int64_t channels, int32_t zeroPoint,
                    int16_t* rows, int64_t positionStride) {
  const ShortTag tag;
  const hn::Rebind<uint8_t, ShortTag> narrow;

  // The zero point cancels in every position but the one that only adds.
  const Shorts fourZeroPoints = hn::Set(tag, static_cast<int16_t>(4 * zeroPoint));
  for (int64_t next = 0; next < channels; next += kShortLanes) {
    const int64_t channel = HWY_MIN(next, channels - kShortLanes);
    Cursor<int16_t> target(rows, channel, positionStride);
    unroll<kInputSide>([&](auto y) LINNET_INLINE {
      Shorts line[kInputSide];
      unroll<kInputSide>([&](auto x) LINNET_INLINE {
        line[x] = transformedInput<y>([&](int row) LINNET_INLINE {
          return hn::PromoteTo(tag, hn::LoadU(narrow, pixels[row * kInputSide + x] + channel));
        });
      });
      unroll<kInputSide>([&](auto x) LINNET_INLINE {
        const Shorts value = transformedInput<x>([&](int at) LINNET_INLINE { return line[at]; });
        hn::StoreU(x == 1 && y == 1 ? hn::Sub(value, fourZeroPoints) : value, tag, target.next());
      });
    });
  }
}

void multiplyTransformedPanel(const IntegerProduct& product) {
  static constexpr int32_t kZeros[ShortDot::kPanelVectors * kLanes] = {};
  multiplyInIntegerTiles<ShortDot>(product, kZeros, reinterpret_cast<const int16_t*>(product.panel),
                                   nullptr);
}

HWY_INLINE void transformProductLine(const Ints (&line)[kInputSide], Ints& first, Ints& second) {
  first = hn::Add(hn::Add(line[0], line[1]), line[2]);
  second = hn::Sub(hn::Sub(line[1], line[2]), line[3]);
}

void transformProducts(SumRows products, int64_t positionStride, int64_t tiles, int64_t columns,
                       const int32_t* bias, SumRows sums) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const Ints initial = bias != nullptr
                             ? loadFirstInts(bias + column, HWY_MIN(columns - column, kLanes))
                             : hn::Zero(kInts);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      Cursor<int32_t> source(products.data, tile * products.stride + column, positionStride);
      Ints narrowed[kOutputSide][kInputSide];
      unroll<kInputSide>([&](auto y) LINNET_INLINE {
        Ints line[kInputSide];
        unroll<kInputSide>([&](auto x) LINNET_INLINE { line[x] = loadAs<Ints>(source.next()); });
        transformProductLine(line, narrowed[0][y], narrowed[1][y]);
      });
      unroll<kOutputSide>([&](auto x) LINNET_INLINE {
        Ints fourfold[kOutputSide];
        transformProductLine(narrowed[x], fourfold[0], fourfold[1]);
        unroll<kOutputSide>([&](auto y) LINNET_INLINE {
          storeAs(hn::Add(hn::ShiftRight<2>(fourfold[y]), initial),
                  sums.data + ((y * tiles + tile) * kOutputSide + x) * sums.stride + column);
        });
      });
    }
  }
}

}  // namespace

extern constinit const IntegerWinogradKernels kIntegerWinograd{
    .leastChannels = kShortLanes,
    .panelWidth = ShortDot::kPanelVectors * kLanes,
    .tileRows = groupsFor<ShortDot>(ShortDot::kPanelVectors),
    .depthStep = ShortDot::kDepth,
    .pack = packIntegerFilters,
    .transformInput = transformBytes,
    .multiply = multiplyTransformedPanel,
    .transformOutput = transformProducts,
};

#else

extern constinit const IntegerWinogradKernels kIntegerWinograd{};

#endif

}  // namespace linnet::kernels::LINNET_TIER
