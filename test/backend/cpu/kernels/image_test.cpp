#include "backend/cpu/kernels/image.h"

#include <cmath>

#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

class ImageKernelTest : public TierTest {};

// Blending a ramp gives the ramp, so the right sample at any point is known.
TEST_P(ImageKernelTest, SampleARampAtAnyPoint) {
  constexpr int32_t kWidth = 5;
  constexpr int32_t kHeight = 4;
  constexpr int64_t kCount = 3 * kernels::kImageSpanAlignment;
  const auto ramp = [](float x, float y, int channel) {
    return std::clamp<float>(x, 0, kWidth - 1) * 8 + std::clamp<float>(y, 0, kHeight - 1) * 50 +
           static_cast<float>(channel);
  };
  const GuardedArray<float> x(randomFloats(kCount, 1, -2, 8));
  const GuardedArray<float> y(randomFloats(kCount, 2, -2, 7));
  x[0] = 1e30F;
  y[1] = -INFINITY;
  for (int32_t channels = 1; channels <= 4; ++channels) {
    const GuardedArray<uint8_t> bytes(int64_t{kWidth} * kHeight * channels);
    for (int32_t index = 0; index < bytes.size(); ++index) {
      const auto [row, column] = std::div(index / channels, kWidth);
      bytes[index] = static_cast<uint8_t>(column * 8 + row * 50 + index % channels);
    }
    const kernels::ImagePlane plane{bytes.data(), kWidth, kHeight, kWidth * channels, channels};
    const GuardedArray<float> samples(4 * kCount);
    float* const rows[] = {&samples[0], &samples[kCount], &samples[2 * kCount],
                           &samples[3 * kCount]};
    for (const bool blends : {false, true}) {
      const auto sample = blends ? kernels().image.sampleBilinear : kernels().image.sampleNearest;
      sample(plane, {x.data(), y.data()}, kCount, rows);
      std::vector<float> expected;
      for (int index = 0; index < channels * kCount; ++index) {
        const auto place = [&](float at) { return blends ? at - 0.5F : std::floor(at); };
        expected.push_back(
            ramp(place(x[index % kCount]), place(y[index % kCount]), index / kCount));
      }
      EXPECT_TRUE(allClose({samples.data(), expected.size()}, expected, 1e-4));
    }
  }
}

TEST_P(ImageKernelTest, AccumulateAndNarrowAnyLength) {
  for (int64_t count = 1; count <= 2 * kernels::kImageSpanAlignment; ++count) {
    const std::vector<float> noise = randomFloats(count, 3, 0, 256);
    const GuardedArray<uint8_t> bytes(std::vector<uint8_t>(noise.begin(), noise.end()));
    const GuardedArray<float> sums(std::vector<float>(count, -100.25F));
    kernels().image.accumulate(bytes.data(), 2, count, sums.data());
    std::vector<float> padded = sums.values();
    padded.resize(2 * kernels::kImageSpanAlignment);
    std::vector<uint8_t> narrowed(padded.size());
    kernels().image.narrow(padded.data(), count, narrowed.data());
    for (int64_t index = 0; index < count; ++index) {
      EXPECT_EQ(narrowed[index], std::clamp(2 * bytes[index] - 100, 0, 255));
    }
  }
}

LINNET_ON_EVERY_TIER(ImageKernelTest);

}  // namespace
}  // namespace linnet::test
