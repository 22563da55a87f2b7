#include "backend/cpu/kernels/winograd.h"

#include "backend/cpu/kernels/simd/epilogue.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

HWY_INLINE Vector addMultiple(Vector base, float factor, Vector value) {
  return hn::MulAdd(splat(factor), value, base);
}

HWY_INLINE Vector subtractMultiple(Vector base, float factor, Vector value) {
  return hn::NegMulAdd(splat(factor), value, base);
}

/// F(2, 3), at the points 0, 1, -1 and infinity.
struct TwoPixels {
  static constexpr int kTile = 2;

  static HWY_INLINE void weights(const Vector (&taps)[3], Vector (&points)[4]) {
    const Vector even = hn::Add(taps[0], taps[2]);
    points[0] = taps[0];
    points[1] = hn::Mul(hn::Add(even, taps[1]), splat(0.5F));
    points[2] = hn::Mul(hn::Sub(even, taps[1]), splat(0.5F));
    points[3] = taps[2];
  }

  static HWY_INLINE void input(const Vector (&pixels)[4], Vector (&points)[4]) {
    points[0] = hn::Sub(pixels[0], pixels[2]);
    points[1] = hn::Add(pixels[1], pixels[2]);
    points[2] = hn::Sub(pixels[2], pixels[1]);
    points[3] = hn::Sub(pixels[3], pixels[1]);
  }

  static HWY_INLINE void output(const Vector (&points)[4], Vector (&pixels)[2]) {
    pixels[0] = hn::Add(hn::Add(points[1], points[2]), points[0]);
    pixels[1] = hn::Add(hn::Sub(points[1], points[2]), points[3]);
  }
};

/// F(4, 3), at 0, ±1/√2, ±√2 and infinity. Points that are each other's reciprocals keep the
/// factors near 1, and so round less than the usual ±1 and ±2.
struct FourPixels {
  static constexpr int kTile = 4;
  static constexpr float kNear = 0.70710678F;
  static constexpr float kFar = 1.41421356F;

  static HWY_INLINE void weights(const Vector (&taps)[3], Vector (&points)[6]) {
    const Vector nearEven = addMultiple(taps[0], 0.5F, taps[2]);
    const Vector farEven = addMultiple(taps[0], 2, taps[2]);
    points[0] = taps[0];
    points[1] = hn::Mul(addMultiple(nearEven, kNear, taps[1]), splat(-2.0F / 3));
    points[2] = hn::Mul(subtractMultiple(nearEven, kNear, taps[1]), splat(-2.0F / 3));
    points[3] = hn::Mul(addMultiple(farEven, kFar, taps[1]), splat(1.0F / 6));
    points[4] = hn::Mul(subtractMultiple(farEven, kFar, taps[1]), splat(1.0F / 6));
    points[5] = taps[2];
  }

  static HWY_INLINE void input(const Vector (&pixels)[6], Vector (&points)[6]) {
    const Vector nearEven = subtractMultiple(pixels[4], 2, pixels[2]);
    const Vector nearOdd = subtractMultiple(pixels[3], 2, pixels[1]);
    const Vector farEven = subtractMultiple(pixels[4], 0.5F, pixels[2]);
    const Vector farOdd = subtractMultiple(pixels[3], 0.5F, pixels[1]);
    points[0] = subtractMultiple(hn::Add(pixels[0], pixels[4]), 2.5F, pixels[2]);
    points[1] = addMultiple(nearEven, kNear, nearOdd);
    points[2] = subtractMultiple(nearEven, kNear, nearOdd);
    points[3] = addMultiple(farEven, kFar, farOdd);
    points[4] = subtractMultiple(farEven, kFar, farOdd);
    points[5] = subtractMultiple(hn::Add(pixels[1], pixels[5]), 2.5F, pixels[3]);
  }

  static HWY_INLINE void output(const Vector (&points)[6], Vector (&pixels)[4]) {
    const Vector nearEven = hn::Add(points[1], points[2]);
    const Vector farEven = hn::Add(points[3], points[4]);
    const Vector nearOdd = hn::Mul(hn::Sub(points[1], points[2]), splat(kNear));
    const Vector farOdd = hn::Mul(hn::Sub(points[3], points[4]), splat(kFar));
    pixels[0] = hn::Add(hn::Add(nearEven, farEven), points[0]);
    pixels[1] = hn::Add(nearOdd, farOdd);
    pixels[2] = addMultiple(hn::Mul(nearEven, splat(0.5F)), 2, farEven);
    pixels[3] = addMultiple(addMultiple(points[5], 0.5F, nearOdd), 2, farOdd);
  }
};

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
void transformWeights(float* positions, int64_t count) {
  constexpr int kSide = Scheme::kTile + 2;
  for (float* values = positions; values < positions + count; values += kLanes) {
    transformSquare<3, kSide, Scheme::weights>(
        [&](int row, int column)
            LINNET_INLINE { return load(values + (row * 3 + column) * count); },
        [&](Vector value, int row, int column)
            LINNET_INLINE { store(value, values + (row * kSide + column) * count); });
  }
}

template <typename Scheme>
void transformInput(const float* image, const WinogradSquare& sharedSquare, int64_t channels,
                    float* positions, int64_t positionStride) {
  constexpr int kSide = Scheme::kTile + 2;
  const WinogradSquare square = sharedSquare;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = HWY_MIN(channels - channel, kLanes);
    transformSquare<kSide, kSide, Scheme::input>(
        [&](int row, int column) LINNET_INLINE {
          const bool inside = row >= square.firstRow && row < square.endRow &&
                              column >= square.firstColumn && column < square.endColumn;
          return HWY_LIKELY(inside)
                     ? loadFirst(image + offsetIn(square, row, column) + channel, count)
                     : zero();
        },
        [&](Vector value, int row, int column) LINNET_INLINE {
          store(value, positions + (row * kSide + column) * positionStride + channel);
        });
  }
}

template <typename Scheme>
void transformOutput(const float* positions, int64_t positionStride, int64_t channels,
                     const WinogradOutput& sharedOutput) {
  constexpr int kSide = Scheme::kTile + 2;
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
          value = hn::Add(value, bias);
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
constexpr WinogradTransform kTransformOf{.tile = Scheme::kTile,
                                         .transformWeights = transformWeights<Scheme>,
                                         .transformInput = transformInput<Scheme>,
                                         .transformOutput = transformOutput<Scheme>};

}  // namespace

extern constinit const WinogradKernels kWinograd{
    {kTransformOf<TwoPixels>, kTransformOf<FourPixels>}};

}  // namespace linnet::kernels::LINNET_TIER
