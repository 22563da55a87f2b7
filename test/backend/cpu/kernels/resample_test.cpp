#include "backend/cpu/kernels/resample.h"

#include <cmath>

#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

constexpr std::array<int64_t, 9> kResampleLengths{1, 3, 4, 8, 15, 16, 17, 64, 83};

class ResampleKernelTest : public TierTest {};

TEST_P(ResampleKernelTest, BlendsPixels) {
  const std::vector<int64_t> firstTaps{0, 2, 2, 5};
  const std::vector<float> weights = randomFloats(5, 5);
  for (const int64_t length : kResampleLengths) {
    const std::vector<int64_t> offsets{9, 2, 5, 3, 9};
    const GuardedArray<float> source(randomFloats(7 + length, 6));
    const GuardedArray<float> start(randomFloats(length, 7));
    const GuardedArray<float> target(3 * length + 2);
    kernels().resample.blend({.source = source.data(),
                              .sourceOffset = -2,
                              .firstTaps = firstTaps.data(),
                              .offsets = offsets.data(),
                              .weights = weights.data(),
                              .positions = 3,
                              .length = length,
                              .target = target.data(),
                              .targetStride = length + 1,
                              .start = start.data()});
    std::vector<float> expected(target.size());
    for (int64_t position = 0; position < 3; ++position) {
      for (int64_t index = 0; index < length; ++index) {
        float& sum = expected[position * (length + 1) + index] = start[index];
        for (int64_t tap = firstTaps[position]; tap < firstTaps[position + 1]; ++tap) {
          sum += weights[tap] * source[offsets[tap] - 2 + index];
        }
      }
    }
    EXPECT_TRUE(allClose(target.values(), expected)) << length;
  }
}

TEST_P(ResampleKernelTest, BlendsPoints) {
  const GuardedArray<float> source(randomFloats(11, 8));
  for (const int64_t positions : kResampleLengths) {
    const GuardedArray<int32_t> offsets(3 * positions);
    const GuardedArray<float> weights(randomFloats(offsets.size(), 9));
    std::vector<float> expected(positions);
    for (int32_t entry = 0; entry < offsets.size(); ++entry) {
      offsets[entry] = entry * 7 % 11;
      expected[entry % positions] += weights[entry] * source[offsets[entry]];
    }
    const GuardedArray<float> target(positions);
    kernels().resample.blendPoints({offsets.data(), weights.data(), 3, positions}, source.data(),
                                   target.data());
    EXPECT_TRUE(allClose(target.values(), expected)) << positions;
  }
}

LINNET_ON_EVERY_TIER(ResampleKernelTest);

}  // namespace
}  // namespace linnet::test
