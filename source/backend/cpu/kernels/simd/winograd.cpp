#include "backend/cpu/kernels/winograd.h"

#include "backend/cpu/kernels/product/epilogue.h"
#include "backend/cpu/kernels/simd/winograd_schemes.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

constexpr int kLongestSide = WinogradScheme::kLongestSide;

/// Applies a transform of kFrom values to kTo down the columns of a square, then along its rows.
template <int kFrom, int kTo, auto kTransform, typename Read, typename Write>
HWY_INLINE void transformSquare(const Read& read, const Write& write) {
  Vector halfway[kTo][kFrom];
  for (int column = 0; column < kFrom; ++column) {
    Vector from[kFrom];
    Vector to[kTo];
    unroll<kFrom>([&](auto row) LINNET_INLINE { from[row] = read(row, column); });
    kTransform(from, to);
    unroll<kTo>([&](auto row) LINNET_INLINE { halfway[row][column] = to[row]; });
  }
  for (int row = 0; row < kTo; ++row) {
    Vector to[kTo];
    kTransform(halfway[row], to);
    unroll<kTo>([&](auto column) LINNET_INLINE { write(to[column], row, column); });
  }
}

HWY_INLINE int64_t offsetIn(const WinogradSquare& square, int row, int column) {
  return square.origin + row * square.lineStride + column * square.pixelStride;
}

/// Transforms `count` floats of each value along one axis, into positions or back into taps.
/// Returns whether every result is finite.
HWY_NOINLINE bool transformByMatrix(const WinogradScheme& scheme, bool toTaps, int64_t count,
                                    const float* from, int64_t fromStride, float* to,
                                    int64_t toStride) {
  const WinogradScheme::Matrix& matrix = toTaps ? scheme.taps : scheme.weights;
  const int terms = toTaps ? scheme.side : scheme.kernel;
  const int results = toTaps ? scheme.kernel : scheme.side;
  Vector zeroIfFinite = zero();
  for (int64_t index = 0; index < count; index += kLanes) {
    Vector sums[kLongestSide];
    unroll<kLongestSide>([&](auto result) LINNET_INLINE { sums[result] = zero(); });
    for (int term = 0; term < terms; ++term) {
      const Vector value = load(from + term * fromStride + index);
      unroll<kLongestSide>([&](auto result) LINNET_INLINE {
        sums[result] = addMultiple(sums[result], matrix[result][term], value);
      });
    }
    unroll<kLongestSide>([&](auto result) LINNET_INLINE {
      if (result < results) {
        zeroIfFinite = hn::Or(zeroIfFinite, hn::Sub(sums[result], sums[result]));
        store(sums[result], to + result * toStride + index);
      }
    });
  }
  return hn::AllTrue(kFloats, hn::Eq(zeroIfFinite, zero()));
}

/// Along both axes, in place. The values of a filter lie so far apart that they compete for the
/// same cache sets, so each is taken several cache lines at a time.
bool transformFilters(const WinogradTransform& transform, bool toTaps, float* values,
                      int64_t count) {
  if (transform.down.side == 1) {
    return transformByMatrix(transform.across, toTaps, count, values, count, values, count);
  }
  constexpr int64_t kSpan = 64;
  constexpr int64_t kLine = kLongestSide * kSpan;
  const int64_t fromColumns = toTaps ? transform.across.side : transform.across.kernel;
  const int64_t toColumns = toTaps ? transform.across.kernel : transform.across.side;
  const int64_t toRows = toTaps ? transform.down.kernel : transform.down.side;
  HWY_ALIGN float halfway[kLongestSide * kLine];
  bool isFinite = true;
  for (int64_t first = 0; first < count; first += kSpan) {
    const int64_t span = HWY_MIN(count - first, kSpan);
    for (int64_t column = 0; column < fromColumns; ++column) {
      transformByMatrix(transform.down, toTaps, span, values + column * count + first,
                        fromColumns * count, halfway + column * kSpan, kLine);
    }
    for (int64_t row = 0; row < toRows; ++row) {
      isFinite &= transformByMatrix(transform.across, toTaps, span, halfway + row * kLine, kSpan,
                                    values + row * toColumns * count + first, count);
    }
  }
  return isFinite;
}

bool transformWeights(const WinogradTransform& transform, float* positions, int64_t count) {
  return transformFilters(transform, false, positions, count);
}

void restoreWeights(const WinogradTransform& transform, float* positions, int64_t count) {
  // What is left of a zero, as a share of the kernel's largest tap. It has to go: a model may rely
  // on a zero to keep a huge value out.
  constexpr float kRoundingNoise = 0x1p-19F;
  const int taps = transform.down.kernel * transform.across.kernel;
  transformFilters(transform, true, positions, count);
  for (float* values = positions; values < positions + count; values += kLanes) {
    Vector largest = zero();
    for (int tap = 0; tap < taps; ++tap) {
      largest = hn::Max(largest, hn::Abs(load(values + tap * count)));
    }
    const Vector noise = hn::Mul(largest, splat(kRoundingNoise));
    for (int tap = 0; tap < taps; ++tap) {
      const Vector value = load(values + tap * count);
      store(hn::IfThenZeroElse(hn::Lt(hn::Abs(value), noise), value), values + tap * count);
    }
  }
}

HWY_INLINE int columnsOf(const WinogradTransform& transform, const WinogradInput& input) {
  return transform.across.side - transform.across.kernel + input.taps;
}

/// A value that just passes, at 256 times a pixel's norm, adds an error of about 1e-5 of an output.
constexpr float kLeastShare = 0x1p-16F;

/// Whether a square with this energy, its sum of squares by lane, leaves in no window an error much
/// above that of the window's own rounding. It is enough that each window holds a pixel that is not
/// far weaker than the whole. So this looks at the pixels on each side of the middle, and in a long
/// line at one more for each window's width from there.
HWY_INLINE bool isEven(const WinogradInput& input, int rows, int columns, int taps, Vector energy) {
  const WinogradSquare& square = input.square;
  const float least = hn::GetLane(hn::SumOfLanes(kFloats, energy)) * kLeastShare;
  const auto isStrong = [&](int row, int column) LINNET_INLINE {
    const float* pixel =
        input.image + offsetIn(square, HWY_MAX(HWY_MIN(row, square.endRow - 1), square.firstRow),
                               HWY_MAX(HWY_MIN(column, square.endColumn - 1), square.firstColumn));
    Vector sums = zero();
    for (int64_t channel = 0; channel < input.channels; channel += kLanes) {
      const Vector value = loadFirst(pixel + channel, HWY_MIN(input.channels - channel, kLanes));
      sums = hn::MulAdd(value, value, sums);
      // As a rule one lane of the first vector settles it.
      if (HWY_LIKELY(!hn::AllFalse(kFloats, hn::Ge(sums, splat(least))))) {
        return true;
      }
    }
    return hn::GetLane(hn::SumOfLanes(kFloats, sums)) >= least;
  };
  for (int row = (rows - 1) / 2; row <= rows / 2; ++row) {
    for (int column = columns / 2 - 1; column >= 0; column -= taps) {
      if (!isStrong(row, column) || !isStrong(row, columns - 1 - column)) {
        return false;
      }
    }
  }
  return least < __builtin_inff();
}

template <int kSide, auto kTransform>
bool transformInputSquare(const WinogradTransform& /*transform*/, const WinogradInput& input,
                          float* positions, int64_t positionStride) {
  const float* image = input.image;
  const WinogradSquare square = input.square;
  const int64_t channels = input.channels;
  Vector energies[2] = {zero(), zero()};
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = HWY_MIN(channels - channel, kLanes);
    transformSquare<kSide, kSide, kTransform>(
        [&](int row, int column) LINNET_INLINE {
          const bool inside = row >= square.firstRow && row < square.endRow &&
                              column >= square.firstColumn && column < square.endColumn;
          const Vector value =
              HWY_LIKELY(inside) ? loadFirst(image + offsetIn(square, row, column) + channel, count)
                                 : zero();
          energies[row % 2] = hn::MulAdd(value, value, energies[row % 2]);
          return value;
        },
        [&](Vector value, int row, int column) LINNET_INLINE {
          store(value, positions + (row * kSide + column) * positionStride + channel);
        });
  }
  return isEven(input, kSide, kSide, kSide, hn::Add(energies[0], energies[1]));
}

template <typename Scheme>
bool transformInputLine(const WinogradTransform& transform, const WinogradInput& input,
                        float* positions, int64_t positionStride) {
  constexpr int kSide = Scheme::kSide;
  const WinogradSquare& square = input.square;
  const int64_t channels = input.channels;
  const int pieceTaps = transform.across.kernel;
  Vector energies[2] = {zero(), zero()};
  for (int first = 0; first < input.taps; first += pieceTaps, positions += channels) {
    // Neighbouring pieces overlap, and a pixel adds its energy only once.
    const int firstNew = first > 0 ? kSide - pieceTaps : 0;
    const int begin = square.firstColumn - first;
    const int end = square.endColumn - first;
    const int64_t origin = offsetIn(square, 0, first);
    const int64_t pixelStride = square.pixelStride;
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const int64_t count = HWY_MIN(channels - channel, kLanes);
      Cursor<const float> cursor(input.image, origin + channel, pixelStride);
      Vector pixels[kSide];
      if (HWY_LIKELY(begin <= 0 && end >= kSide - 1 && count == kLanes)) {
        unroll<kSide - 1>([&](auto index) LINNET_INLINE { pixels[index] = load(cursor.next()); });
        pixels[kSide - 1] = end >= kSide ? load(cursor.next()) : zero();
      } else {
        Vector gathered[kSide];
        for (int index = 0; index < kSide; ++index) {
          const float* pixel = cursor.next();
          gathered[index] = index >= begin && index < end ? loadFirst(pixel, count) : zero();
        }
        unroll<kSide>([&](auto index) LINNET_INLINE { pixels[index] = gathered[index]; });
      }
      unroll<kSide>([&](auto index) LINNET_INLINE {
        if (index >= firstNew) {
          energies[index % 2] = hn::MulAdd(pixels[index], pixels[index], energies[index % 2]);
        }
      });
      Vector points[kSide];
      Scheme::input(pixels, points);
      Cursor<float> targets(positions, channel, positionStride);
      unroll<kSide>([&](auto index) LINNET_INLINE { store(points[index], targets.next()); });
    }
  }
  return isEven(input, 1, columnsOf(transform, input), input.taps,
                hn::Add(energies[0], energies[1]));
}

/// A pixel is strong if it has the least share of the square's energy. Each window must hold such a
/// pixel, or else only zeros; and where most pixels are weak, the strong ones are outliers.
WinogradFit fitByWindows(const WinogradTransform& transform, const WinogradInput& input) {
  const auto& [image, square, channels, taps] = input;
  const WinogradScheme& down = transform.down;
  const WinogradScheme& across = transform.across;
  const int columns = columnsOf(transform, input);
  float energies[WinogradInput::kMostPixels] = {};
  float total = 0;
  uint64_t nonzero = 0;
  for (int row = square.firstRow; row < square.endRow; ++row) {
    for (int column = square.firstColumn; column < square.endColumn; ++column) {
      const float* pixel = image + offsetIn(square, row, column);
      Vector sums = zero();
      Vector bits = zero();
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        const Vector value = loadFirst(pixel + channel, HWY_MIN(channels - channel, kLanes));
        sums = hn::MulAdd(value, value, sums);
        bits = hn::Or(bits, value);
      }
      const int place = row * columns + column;
      energies[place] = hn::GetLane(hn::SumOfLanes(kFloats, sums));
      total += energies[place];
      nonzero |= uint64_t{!hn::AllTrue(kFloats, hn::Eq(bits, zero()))} << place;
    }
  }
  if (!__builtin_isfinite(total)) {
    return {};
  }
  uint64_t strong = 0;
  for (int place = 0; place < down.side * columns; ++place) {
    strong |= uint64_t{energies[place] > total * kLeastShare} << place;
  }

  uint64_t firstWindow = 0;
  for (int row = 0; row < down.kernel; ++row) {
    firstWindow |= ((uint64_t{1} << taps) - 1) << (row * columns);
  }
  WinogradFit fit{.isEven = 2 * __builtin_popcountll(strong) >= __builtin_popcountll(nonzero)};
  for (int output = 0; output < down.tile * across.tile; ++output) {
    const int corner =
        output / across.tile * down.stride * columns + output % across.tile * across.stride;
    const uint64_t window = firstWindow << corner;
    if ((window & nonzero) == 0) {
      fit.zeroWindows |= 1 << output;
    } else if ((window & strong) == 0) {
      fit.isEven = false;
    }
  }
  return fit;
}

/// Turns sums into the pixels of a tile. `computeSums(channel, finish)` is to call
/// `finish(sum, row, column, isZero)` for each of them.
template <typename ComputeSums>
HWY_INLINE void finishTile(const WinogradOutput& output, int64_t channels,
                           const ComputeSums& computeSums) {
  // Stores of vectors might alias these, so they are read once. They are read one by one, as a wide
  // copy of what the caller has just written would wait for every store before it.
  const WinogradSquare& square = output.square;
  float* const image = output.image + square.origin;
  const int64_t lineStride = square.lineStride;
  const int64_t pixelStride = square.pixelStride;
  const float* const addend =
      output.addend != nullptr ? output.addend + output.addendSquare.origin : nullptr;
  const int64_t addendLineStride = output.addendSquare.lineStride;
  const int64_t addendPixelStride = output.addendSquare.pixelStride;
  const bool clamps = isClamp(output.activation);
  const Vector low = splat(clamps ? output.activation.alpha : -__builtin_inff());
  const Vector high = splat(clamps ? output.activation.beta : __builtin_inff());
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = HWY_MIN(channels - channel, kLanes);
    const Vector bias = output.bias != nullptr ? loadFirst(output.bias + channel, count) : zero();
    computeSums(channel, [&](Vector sum, int row, int column, bool isZero) LINNET_INLINE {
      Vector value = HWY_UNLIKELY(isZero) ? bias : hn::Add(sum, bias);
      if (addend != nullptr) {
        const int64_t offset = row * addendLineStride + column * addendPixelStride + channel;
        value = hn::Add(value, loadFirst(addend + offset, count));
      }
      storeFirst(clampResult(value, low, high),
                 image + row * lineStride + column * pixelStride + channel, count);
    });
  }
  for (int row = 0; appliesAfterStore(output.activation) && row < square.endRow; ++row) {
    activateBlock(output.image + offsetIn(square, row, 0), square.pixelStride, square.endColumn,
                  channels, output.activation);
  }
}

/// Any tile, by the schemes' matrices. Lines have no other form, as their transform is short beside
/// their products.
HWY_NOINLINE void transformOutputByMatrices(const WinogradTransform& transform,
                                            const float* positions, int64_t positionStride,
                                            int64_t channels, const WinogradOutput& output) {
  const WinogradScheme& down = transform.down;
  const WinogradScheme& across = transform.across;
  const int rows = output.square.endRow;
  const int columns = output.square.endColumn;
  const int zeroWindows = output.zeroWindows;
  // The last positions may not have been computed for a tile that lacks its last pixels.
  const int positionRows = down.side - (rows < down.tile ? 1 : 0);
  const int positionColumns = across.side - (columns < across.tile ? 1 : 0);
  const int64_t rowStride = across.side * positionStride;
  finishTile(output, channels, [&](int64_t channel, const auto& finish) LINNET_INLINE {
    for (int row = 0; row < rows; ++row) {
      Vector points[kLongestSide];
      const auto forEachColumn = [&](int term, const auto& body) LINNET_INLINE {
        Cursor<const float> cursor(positions, term * rowStride + channel, positionStride);
        const Vector factor = splat(down.output[row][term]);
        unroll<kLongestSide>([&](auto index) LINNET_INLINE {
          body(points[index], factor, index < positionColumns ? load(cursor.next()) : zero());
        });
      };
      forEachColumn(0, [](Vector& sum, Vector factor, Vector value)
                           LINNET_INLINE { sum = hn::Mul(factor, value); });
      for (int term = 1; term < positionRows; ++term) {
        forEachColumn(term, [](Vector& sum, Vector factor, Vector value)
                                LINNET_INLINE { sum = hn::MulAdd(factor, value, sum); });
      }
      for (int column = 0; column < columns; ++column) {
        Vector sum = zero();
        unroll<kLongestSide>([&](auto index) LINNET_INLINE {
          sum = addMultiple(sum, across.output[column][index], points[index]);
        });
        finish(sum, row, column, (zeroWindows >> (row * across.tile + column) & 1) != 0);
      }
    }
  });
}

template <typename Scheme>
void transformOutputSquare(const WinogradTransform& transform, const float* positions,
                           int64_t positionStride, int64_t channels, const WinogradOutput& output) {
  // Dense data does not pay for the test of each window.
  if (HWY_UNLIKELY(output.zeroWindows != 0)) {
    transformOutputByMatrices(transform, positions, positionStride, channels, output);
    return;
  }
  constexpr int kSide = Scheme::kSide;
  const int rows = output.square.endRow;
  const int columns = output.square.endColumn;
  finishTile(output, channels, [&](int64_t channel, const auto& finish) LINNET_INLINE {
    transformSquare<kSide, Scheme::kTile, Scheme::output>(
        [&](int row, int column) LINNET_INLINE {
          return load(positions + (row * kSide + column) * positionStride + channel);
        },
        [&](Vector sum, int row, int column) LINNET_INLINE {
          if (HWY_LIKELY(row < rows && column < columns)) {
            finish(sum, row, column, false);
          }
        });
  });
}

template <typename Scheme>
constexpr WinogradTransform onSquares(const WinogradScheme& scheme) {
  return {scheme, scheme, transformInputSquare<Scheme::kSide, Scheme::input>,
          transformOutputSquare<Scheme>};
}

template <typename Scheme>
constexpr WinogradTransform onLines(const WinogradScheme& scheme) {
  return {kF1x1, scheme, transformInputLine<Scheme>, transformOutputByMatrices};
}

}  // namespace

extern constinit const WinogradKernels kWinograd{
    .transforms = {onSquares<TwoPixels>(kF2x3), onSquares<FourPixels>(kF4x3),
                   onSquares<FiveTaps>(kF2x5), onSquares<StridedPixels>(kStridedF2x3),
                   onLines<EightPoints>(kF7x2), onLines<EightPoints>(kF6x3),
                   onLines<EightPoints>(kF5x4), onLines<EightPoints>(kF4x5),
                   onLines<StridedLine>(kStridedF3x3)},
    .transformWeights = transformWeights,
    .restoreWeights = restoreWeights,
    .fitByWindows = fitByWindows};

}  // namespace linnet::kernels::LINNET_BUILD
