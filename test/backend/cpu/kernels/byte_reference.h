/// Seeded integers, and the plain arithmetic that the byte kernels are held to.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "backend/cpu/kernels/quantized.h"
#include "support/guarded_array.h"

namespace linnet::test {

template <typename T = uint8_t>
GuardedArray<T> randomIntegers(int64_t count, uint32_t seed, int low = 0, int high = 255) {
  std::mt19937 generator(seed);
  GuardedArray<T> values(count);
  for (int64_t index = 0; index < count; ++index) {
    values[index] = static_cast<T>(low + static_cast<int>(generator() % (high - low + 1)));
  }
  return values;
}

inline uint8_t byteOf(float steps, const kernels::ByteRange& range) {
  return static_cast<uint8_t>(
      std::clamp<double>(std::nearbyint(double{steps}) + range.zeroPoint, range.low, range.high));
}

/// The product, rounded on its own: a compiler may otherwise fuse it into a sum.
inline float scaled(int64_t value, float factor) {
  const volatile float product = static_cast<float>(value) * factor;
  return product;
}

}  // namespace linnet::test
