#include "backend/cpu/kernels/integer_winograd.h"

#include "backend/cpu/kernels/simd/dot_product.h"

namespace linnet::kernels::LINNET_BUILD {

#if defined(LINNET_HAS_WIDE_DOT)

namespace {

using ShortTag = hn::Repartition<int16_t, IntTag>;
using Shorts = hn::Vec<ShortTag>;

constexpr int kShortLanes = 2 * kLanes;
constexpr int kFilterSide = 3;

/// The transforms along one axis. This one doubles the filter.
struct SmallTile {
  static constexpr int kOutputSide = 2;
  static constexpr int kInputSide = 4;
  static constexpr int kScaleBits = 2;
  static constexpr int kFilter[kInputSide][kFilterSide] = {
      {2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};

  /// A constant input gives this multiple of itself at position (1, 1), and zero elsewhere.
  static constexpr int kConstantGain = 4;

  HWY_INLINE static void transformInput(const Shorts* in, Shorts* out) {
    out[0] = in[0] - in[2];
    out[1] = in[1] + in[2];
    out[2] = in[2] - in[1];
    out[3] = in[1] - in[3];
  }

  HWY_INLINE static void transformOutput(const Ints* in, Ints* out) {
    out[0] = in[0] + in[1] + in[2];
    out[1] = in[1] - in[2] - in[3];
  }

  HWY_INLINE static Ints unscale(Ints sums) { return hn::ShiftRight<kScaleBits>(sums); }
};

/// This one multiplies the filter by 24. In two axes an input reaches 100 * 255 and a weight
/// 144 * 128, which fit in 16 bits as the last row leaves a factor of 4 to the output's transform.
struct LargeTile {
  static constexpr int kOutputSide = 4;
  static constexpr int kInputSide = 6;
  static constexpr int kScaleBits = 6;
  static constexpr int kFilter[kInputSide][kFilterSide] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                                           {1, 2, 4}, {1, -2, 4},   {0, 0, 6}};
  static constexpr int kConstantGain = 36;

  HWY_INLINE static void transformInput(const Shorts* in, Shorts* out) {
    const Shorts evenStep = in[4] - in[2];
    const Shorts oddStep = hn::ShiftLeft<1>(in[3] - in[1]);
    const Shorts even = in[4] - hn::ShiftLeft<2>(in[2]);
    const Shorts odd = in[3] - hn::ShiftLeft<2>(in[1]);
    out[0] = hn::ShiftLeft<2>(in[0] - in[2]) + evenStep;
    out[1] = even + odd;
    out[2] = even - odd;
    out[3] = evenStep + oddStep;
    out[4] = evenStep - oddStep;
    out[5] = in[5] - in[3] - oddStep - oddStep;
  }

  HWY_INLINE static void transformOutput(const Ints* in, Ints* out) {
    const Ints innerSum = in[1] + in[2];
    const Ints innerStep = in[1] - in[2];
    const Ints outerSum = in[3] + in[4];
    const Ints outerStep = hn::ShiftLeft<1>(in[3] - in[4]);
    out[0] = in[0] + innerSum + outerSum;
    out[1] = innerStep + outerStep;
    out[2] = innerSum + hn::ShiftLeft<2>(outerSum);
    out[3] = innerStep + hn::ShiftLeft<2>(outerStep + in[5]);
  }

  /// The scale is 9 * 64. Sums wrap at 32 bits, where 9 has an inverse.
  HWY_INLINE static Ints unscale(Ints sums) {
    constexpr int32_t kInverseOfNine = 0x38E38E39;
    return hn::ShiftRight<kScaleBits>(hn::Mul(sums, hn::Set(kInts, kInverseOfNine)));
  }
};

template <typename Tile>
void transformFilter(const uint8_t* taps, bool isUnsigned, int64_t channels, int16_t* positions,
                     int64_t positionStride) {
  constexpr int kSide = Tile::kInputSide;
  const ShortTag tag;
  const uint8_t flip = isUnsigned ? 0x80 : 0;
  const auto transformed = [&](auto place, const Shorts* line) LINNET_INLINE {
    constexpr const int* kFactors = Tile::kFilter[place];
    return line[0] * hn::Set(tag, kFactors[0]) + line[1] * hn::Set(tag, kFactors[1]) +
           line[2] * hn::Set(tag, kFactors[2]);
  };
  for (int64_t next = 0; next < channels; next += kShortLanes) {
    const int64_t channel = HWY_MIN(next, channels - kShortLanes);
    int16_t byTap[IntegerTiling::kTaps][kShortLanes];
    for (int lane = 0; lane < kShortLanes; ++lane) {
      unroll<IntegerTiling::kTaps>([&](auto tap) LINNET_INLINE {
        const uint8_t byte = taps[(channel + lane) * IntegerTiling::kTaps + tap];
        byTap[tap][lane] = int16_t{static_cast<int8_t>(byte ^ flip)};
      });
    }
    Shorts columns[kSide][kFilterSide];
    for (int y = 0; y < kFilterSide; ++y) {
      Shorts line[kFilterSide];
      unroll<kFilterSide>(
          [&](auto x) LINNET_INLINE { line[x] = hn::LoadU(tag, byTap[y * kFilterSide + x]); });
      unroll<kSide>([&](auto x) LINNET_INLINE { columns[x][y] = transformed(x, line); });
    }
    for (int x = 0; x < kSide; ++x) {
      unroll<kSide>([&](auto y) LINNET_INLINE {
        hn::StoreU(transformed(y, columns[x]), tag,
                   positions + (y * kSide + x) * positionStride + channel);
      });
    }
  }
}

template <typename Tile>
void transformBytes(const uint8_t* const* pixels, int64_t channels, int32_t zeroPoint,
                    int16_t* rows, int64_t positionStride) {
  constexpr int kSide = Tile::kInputSide;
  const ShortTag tag;
  const hn::Rebind<uint8_t, ShortTag> narrow;
  const Shorts offset = hn::Set(tag, static_cast<int16_t>(Tile::kConstantGain * zeroPoint));
  for (int64_t next = 0; next < channels; next += kShortLanes) {
    const int64_t channel = HWY_MIN(next, channels - kShortLanes);
    Shorts columns[kSide][kSide];
    for (int x = 0; x < kSide; ++x) {
      Shorts line[kSide];
      unroll<kSide>([&](auto y) LINNET_INLINE {
        line[y] = hn::PromoteTo(tag, hn::LoadU(narrow, pixels[y * kSide + x] + channel));
      });
      Tile::transformInput(line, columns[x]);
    }
    Cursor<int16_t> target(rows, channel, positionStride);
    for (int y = 0; y < kSide; ++y) {
      Shorts line[kSide];
      Shorts values[kSide];
      unroll<kSide>([&](auto x) LINNET_INLINE { line[x] = columns[x][y]; });
      Tile::transformInput(line, values);
      if (y == 1) {
        values[1] = values[1] - offset;
      }
      unroll<kSide>([&](auto x) LINNET_INLINE { hn::StoreU(values[x], tag, target.next()); });
    }
  }
}

template <typename Tile>
void transformProducts(SumRows products, int64_t positionStride, int64_t tiles, int64_t columns,
                       const int32_t* bias, SumRows sums) {
  constexpr int kSide = Tile::kInputSide;
  constexpr int kOutputSide = Tile::kOutputSide;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const Ints initial = bias != nullptr
                               ? loadFirstInts(bias + column, HWY_MIN(columns - column, kLanes))
                               : hn::Zero(kInts);
      Cursor<int32_t> source(products.data, tile * products.stride + column, positionStride);
      Ints narrowed[kSide][kOutputSide];
      for (int y = 0; y < kSide; ++y) {
        Ints line[kSide];
        unroll<kSide>([&](auto x) LINNET_INLINE { line[x] = loadAs<Ints>(source.next()); });
        Tile::transformOutput(line, narrowed[y]);
      }
      for (int x = 0; x < kOutputSide; ++x) {
        Ints line[kSide];
        Ints scaled[kOutputSide];
        unroll<kSide>([&](auto y) LINNET_INLINE { line[y] = narrowed[y][x]; });
        Tile::transformOutput(line, scaled);
        Cursor<int32_t> target(sums.data, (tile * kOutputSide + x) * sums.stride + column,
                               tiles * kOutputSide * sums.stride);
        unroll<kOutputSide>([&](auto y) LINNET_INLINE {
          storeAs(Tile::unscale(scaled[y]) + initial, target.next());
        });
      }
    }
  }
}

template <typename Tile>
constexpr IntegerTiling tilingOf() {
  return {.outputSide = Tile::kOutputSide,
          .sumLimit = int64_t{1} << (31 - Tile::kScaleBits),
          .transformFilter = transformFilter<Tile>,
          .transformInput = transformBytes<Tile>,
          .transformOutput = transformProducts<Tile>};
}

#if defined(LINNET_HAS_VNNI)
/// Bytes are multiplied twice as fast, which is about all that a small tile would save.
constexpr IntegerTiling kSmallTiling{};
#else
constexpr IntegerTiling kSmallTiling = tilingOf<SmallTile>();
#endif

}  // namespace

extern constinit const IntegerWinogradKernels kIntegerWinograd{
    .tilings = {tilingOf<LargeTile>(), kSmallTiling},
    .leastChannels = kShortLanes,
};

#else

extern constinit const IntegerWinogradKernels kIntegerWinograd{};

#endif

}  // namespace linnet::kernels::LINNET_BUILD
