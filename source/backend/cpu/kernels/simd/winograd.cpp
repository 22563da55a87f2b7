#include "backend/cpu/kernels/winograd.h"

#include "backend/cpu/kernels/product/epilogue.h"
#include "backend/cpu/kernels/simd/winograd_schemes.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

template <typename Scheme>
constexpr int kSideOf = (Scheme::kTile - 1) * Scheme::kStride + Scheme::kKernel;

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

template <typename Scheme>
bool transformWeights(float* positions, int64_t count) {
  constexpr int kSide = kSideOf<Scheme>;
  Vector zeroIfFinite = zero();
  for (float* values = positions; values < positions + count; values += kLanes) {
    transformSquare<Scheme::kKernel, kSide, Scheme::weights>(
        [&](int row, int column)
            LINNET_INLINE { return load(values + (row * Scheme::kKernel + column) * count); },
        [&](Vector value, int row, int column) LINNET_INLINE {
          zeroIfFinite = hn::Or(zeroIfFinite, hn::Sub(value, value));
          store(value, values + (row * kSide + column) * count);
        });
  }
  return hn::AllTrue(kFloats, hn::Eq(zeroIfFinite, zero()));
}

template <typename Scheme>
void restoreWeights(float* positions, int64_t count) {
  // What is left of a zero, as a share of the kernel's largest tap. It has to go: a model may rely
  // on a zero to keep a huge value out.
  constexpr float kRoundingNoise = 0x1p-19F;
  constexpr int kSide = kSideOf<Scheme>;
  for (float* values = positions; values < positions + count; values += kLanes) {
    Vector largest = zero();
    transformSquare<kSide, Scheme::kKernel, Scheme::taps>(
        [&](int row, int column)
            LINNET_INLINE { return load(values + (row * kSide + column) * count); },
        [&](Vector value, int row, int column) LINNET_INLINE {
          largest = hn::Max(largest, hn::Abs(value));
          store(value, values + (row * Scheme::kKernel + column) * count);
        });
    const Vector noise = hn::Mul(largest, splat(kRoundingNoise));
    for (int tap = 0; tap < Scheme::kKernel * Scheme::kKernel; ++tap) {
      const Vector value = load(values + tap * count);
      store(hn::IfThenZeroElse(hn::Lt(hn::Abs(value), noise), value), values + tap * count);
    }
  }
}

/// A value that just passes, at 256 times a pixel's norm, adds an error of about 1e-5 of an output.
constexpr float kLeastShare = 0x1p-16F;

/// Whether a square with this energy, its sum of squares by lane, leaves in no window an error much
/// above that of the window's own rounding. Each window holds one of the four pixels nearest to
/// the middle, so it is enough that none of those is far weaker than the whole.
HWY_INLINE bool isEven(const float* image, const WinogradSquare& square, int side, int64_t channels,
                       Vector energy) {
  const float least = hn::GetLane(hn::SumOfLanes(kFloats, energy)) * kLeastShare;
  const auto isStrong = [&](int row, int column) LINNET_INLINE {
    const float* pixel =
        image + offsetIn(square, HWY_MAX(HWY_MIN(row, square.endRow - 1), square.firstRow),
                         HWY_MAX(HWY_MIN(column, square.endColumn - 1), square.firstColumn));
    Vector sums = zero();
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const Vector value = loadFirst(pixel + channel, HWY_MIN(channels - channel, kLanes));
      sums = hn::MulAdd(value, value, sums);
      // As a rule one lane of the first vector settles it.
      if (HWY_LIKELY(!hn::AllFalse(kFloats, hn::Ge(sums, splat(least))))) {
        return true;
      }
    }
    return hn::GetLane(hn::SumOfLanes(kFloats, sums)) >= least;
  };
  const int before = (side - 1) / 2;
  const int after = side / 2;
  return least < __builtin_inff() && isStrong(before, before) && isStrong(before, after) &&
         isStrong(after, before) && isStrong(after, after);
}

template <int kSide, auto kTransform>
bool transformInput(const float* image, const WinogradSquare& sharedSquare, int64_t channels,
                    float* positions, int64_t positionStride) {
  const WinogradSquare square = sharedSquare;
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
  return isEven(image, square, kSide, channels, hn::Add(energies[0], energies[1]));
}

/// A pixel is strong if it has the least share of the square's energy. Each window must hold such a
/// pixel, or else only zeros; and where most pixels are weak, the strong ones are outliers.
template <typename Scheme>
WinogradFit fitByWindows(const float* image, const WinogradSquare& square, int64_t channels) {
  constexpr int kSide = kSideOf<Scheme>;
  float energies[kSide * kSide] = {};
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
      const int place = row * kSide + column;
      energies[place] = hn::GetLane(hn::SumOfLanes(kFloats, sums));
      total += energies[place];
      nonzero |= uint64_t{!hn::AllTrue(kFloats, hn::Eq(bits, zero()))} << place;
    }
  }
  if (!__builtin_isfinite(total)) {
    return {};
  }
  uint64_t strong = 0;
  for (int place = 0; place < kSide * kSide; ++place) {
    strong |= uint64_t{energies[place] > total * kLeastShare} << place;
  }

  uint64_t firstWindow = 0;
  for (int row = 0; row < Scheme::kKernel; ++row) {
    firstWindow |= ((uint64_t{1} << Scheme::kKernel) - 1) << (row * kSide);
  }
  WinogradFit fit{.isEven = 2 * __builtin_popcountll(strong) >= __builtin_popcountll(nonzero)};
  for (int output = 0; output < Scheme::kTile * Scheme::kTile; ++output) {
    const int corner = (output / Scheme::kTile * kSide + output % Scheme::kTile) * Scheme::kStride;
    const uint64_t window = firstWindow << corner;
    if ((window & nonzero) == 0) {
      fit.zeroWindows |= 1 << output;
    } else if ((window & strong) == 0) {
      fit.isEven = false;
    }
  }
  return fit;
}

/// Dense data does not pay for the test of each window.
template <typename Scheme, bool kHasZeroWindows = false>
HWY_NOINLINE void transformOutput(const float* positions, int64_t positionStride, int64_t channels,
                                  const WinogradOutput& sharedOutput) {
  if constexpr (!kHasZeroWindows) {
    if (HWY_UNLIKELY(sharedOutput.zeroWindows != 0)) {
      transformOutput<Scheme, true>(positions, positionStride, channels, sharedOutput);
      return;
    }
  }
  constexpr int kSide = kSideOf<Scheme>;
  const WinogradOutput output = sharedOutput;
  const WinogradSquare& square = output.square;
  const bool clamps = isClamp(output.activation);
  const Vector low = splat(clamps ? output.activation.alpha : -__builtin_inff());
  const Vector high = splat(clamps ? output.activation.beta : __builtin_inff());
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = HWY_MIN(channels - channel, kLanes);
    const Vector bias = output.bias != nullptr ? loadFirst(output.bias + channel, count) : zero();
    transformSquare<kSide, Scheme::kTile, Scheme::output>(
        [&](int row, int column) LINNET_INLINE {
          return load(positions + (row * kSide + column) * positionStride + channel);
        },
        [&](Vector value, int row, int column) LINNET_INLINE {
          if (HWY_UNLIKELY(row >= square.endRow || column >= square.endColumn)) {
            return;
          }
          const bool isZero = (output.zeroWindows >> (row * Scheme::kTile + column) & 1) != 0;
          value = kHasZeroWindows && isZero ? bias : hn::Add(value, bias);
          if (output.addend != nullptr) {
            const float* addend = output.addend + offsetIn(output.addendSquare, row, column);
            value = hn::Add(value, loadFirst(addend + channel, count));
          }
          storeFirst(clampResult(value, low, high),
                     output.image + offsetIn(square, row, column) + channel, count);
        });
  }
  for (int row = 0; appliesAfterStore(output.activation) && row < square.endRow; ++row) {
    activateBlock(output.image + offsetIn(square, row, 0), square.pixelStride, square.endColumn,
                  channels, output.activation);
  }
}

template <typename Scheme>
constexpr WinogradTransform kTransformOf{
    .kernel = Scheme::kKernel,
    .stride = Scheme::kStride,
    .tile = Scheme::kTile,
    .side = kSideOf<Scheme>,
    .transformWeights = transformWeights<Scheme>,
    .restoreWeights = restoreWeights<Scheme>,
    .transformInput = transformInput<kSideOf<Scheme>, Scheme::input>,
    .fitByWindows = fitByWindows<Scheme>,
    .transformOutput = transformOutput<Scheme>};

}  // namespace

extern constinit const WinogradKernels kWinograd{{kTransformOf<TwoPixels>, kTransformOf<FourPixels>,
                                                  kTransformOf<FiveTaps>,
                                                  kTransformOf<StridedPixels>}};

}  // namespace linnet::kernels::LINNET_BUILD
