/// Winograd's transforms along one axis. F(m, r) gives m pixels of a convolution with r taps.
/// `taps` is the inverse of `weights`.
#pragma once

#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_BUILD {

HWY_INLINE Vector addMultiple(Vector base, float factor, Vector value) {
  return hn::MulAdd(splat(factor), value, base);
}

HWY_INLINE Vector subtractMultiple(Vector base, float factor, Vector value) {
  return hn::NegMulAdd(splat(factor), value, base);
}

/// F(2, 3), at the points 0, 1, -1 and infinity.
struct TwoPixels {
  static constexpr int kKernel = 3;
  static constexpr int kStride = 1;
  static constexpr int kTile = 2;

  static HWY_INLINE void weights(const Vector (&taps)[3], Vector (&points)[4]) {
    const Vector even = hn::Add(taps[0], taps[2]);
    points[0] = taps[0];
    points[1] = hn::Mul(hn::Add(even, taps[1]), splat(0.5F));
    points[2] = hn::Mul(hn::Sub(even, taps[1]), splat(0.5F));
    points[3] = taps[2];
  }

  static HWY_INLINE void taps(const Vector (&points)[4], Vector (&taps)[3]) {
    taps[0] = points[0];
    taps[1] = hn::Sub(points[1], points[2]);
    taps[2] = points[3];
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
  static constexpr int kKernel = 3;
  static constexpr int kStride = 1;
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

  static HWY_INLINE void taps(const Vector (&points)[6], Vector (&taps)[3]) {
    taps[0] = points[0];
    taps[1] = hn::Mul(hn::Sub(points[2], points[1]), splat(0.75F / kNear));
    taps[2] = points[5];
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

/// F(2, 5), which has the points of F(4, 3) and so its transform of the input.
struct FiveTaps : FourPixels {
  static constexpr int kKernel = 5;
  static constexpr int kTile = 2;

  static HWY_INLINE void weights(const Vector (&taps)[5], Vector (&points)[6]) {
    const Vector nearEven = addMultiple(addMultiple(taps[0], 0.5F, taps[2]), 0.25F, taps[4]);
    const Vector farEven = addMultiple(addMultiple(taps[0], 2, taps[2]), 4, taps[4]);
    const Vector nearOdd = addMultiple(taps[1], 0.5F, taps[3]);
    const Vector farOdd = addMultiple(taps[1], 2, taps[3]);
    points[0] = taps[0];
    points[1] = hn::Mul(addMultiple(nearEven, kNear, nearOdd), splat(-2.0F / 3));
    points[2] = hn::Mul(subtractMultiple(nearEven, kNear, nearOdd), splat(-2.0F / 3));
    points[3] = hn::Mul(addMultiple(farEven, kFar, farOdd), splat(1.0F / 6));
    points[4] = hn::Mul(subtractMultiple(farEven, kFar, farOdd), splat(1.0F / 6));
    points[5] = taps[4];
  }

  static HWY_INLINE void taps(const Vector (&points)[6], Vector (&taps)[5]) {
    const Vector nearEven = hn::Mul(hn::Add(points[1], points[2]), splat(-0.75F));
    const Vector nearOdd = hn::Mul(hn::Sub(points[2], points[1]), splat(0.75F / kNear));
    const Vector farOdd = hn::Mul(hn::Sub(points[3], points[4]), splat(3 / kFar));
    taps[0] = points[0];
    taps[2] = hn::Mul(subtractMultiple(hn::Sub(nearEven, points[0]), 0.25F, points[5]), splat(2));
    taps[3] = hn::Mul(hn::Sub(farOdd, nearOdd), splat(2.0F / 3));
    taps[1] = subtractMultiple(nearOdd, 0.5F, taps[3]);
    taps[4] = points[5];
  }

  static HWY_INLINE void output(const Vector (&points)[6], Vector (&pixels)[2]) {
    const Vector nearEven = hn::Add(points[1], points[2]);
    pixels[0] = hn::Add(hn::Add(nearEven, hn::Add(points[3], points[4])), points[0]);
    pixels[1] = addMultiple(addMultiple(points[5], kNear, hn::Sub(points[1], points[2])), kFar,
                            hn::Sub(points[3], points[4]));
  }
};

/// Three taps at a stride of 2. The outer taps meet the even pixels, as F(2, 2), and the middle tap
/// meets each odd pixel once.
struct StridedPixels {
  static constexpr int kKernel = 3;
  static constexpr int kStride = 2;
  static constexpr int kTile = 2;

  static HWY_INLINE void weights(const Vector (&taps)[3], Vector (&points)[5]) {
    points[0] = taps[0];
    points[1] = taps[1];
    points[2] = hn::Add(taps[0], taps[2]);
    points[3] = taps[1];
    points[4] = taps[2];
  }

  static HWY_INLINE void taps(const Vector (&points)[5], Vector (&taps)[3]) {
    taps[0] = points[0];
    taps[1] = points[1];
    taps[2] = points[4];
  }

  static HWY_INLINE void input(const Vector (&pixels)[5], Vector (&points)[5]) {
    points[0] = hn::Sub(pixels[0], pixels[2]);
    points[1] = pixels[1];
    points[2] = pixels[2];
    points[3] = pixels[3];
    points[4] = hn::Sub(pixels[4], pixels[2]);
  }

  static HWY_INLINE void output(const Vector (&points)[5], Vector (&pixels)[2]) {
    pixels[0] = hn::Add(hn::Add(points[0], points[1]), points[2]);
    pixels[1] = hn::Add(hn::Add(points[4], points[3]), points[2]);
  }
};

}  // namespace linnet::kernels::LINNET_BUILD
