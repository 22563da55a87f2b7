#include "backend/cpu/kernels/winograd.h"

#include <cmath>

#include "base/arithmetic.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

class WinogradKernel : public TierTest {
 protected:
  /// Convolves each channel of a `size` by `size` image, padded by one, as a single tile.
  static void expectConvolves(const kernels::WinogradTransform& transform, int size,
                              int64_t channels) {
    const int64_t width = roundUp(channels, kernels().lanes);
    const int64_t count = width * transform.side * transform.side;
    const int outputs = std::min((size - 1) / transform.stride + 1, transform.tile);
    const int64_t taps = transform.kernel;
    const GuardedArray image(randomFloats(channels * size * size, 1));
    const GuardedArray weights(randomFloats(count, 2));
    const GuardedArray bias(randomFloats(channels, 3));
    const GuardedArray output(randomFloats(channels * outputs * outputs, 4));

    std::vector<float> expected = output.values();
    for (int64_t index = 0; index < output.size(); ++index) {
      const int64_t channel = index % channels;
      float sum = expected[index] + bias[channel];
      for (int64_t tap = 0; tap < taps * taps; ++tap) {
        const int64_t y = index / channels / outputs * transform.stride + tap / taps - 1;
        const int64_t x = index / channels % outputs * transform.stride + tap % taps - 1;
        if (y >= 0 && y < size && x >= 0 && x < size) {
          sum += image[(y * size + x) * channels + channel] * weights[tap * width + channel];
        }
      }
      expected[index] = std::max(sum, -1.0F);
    }

    const GuardedArray<float> positions(count);
    EXPECT_TRUE(transform.transformWeights(weights.data(), width));
    EXPECT_TRUE(transform.transformInput(
        image.data(), {-(size + 1) * channels, size * channels, channels, 1, size + 1, 1, size + 1},
        channels, positions.data(), width));
    for (int64_t index = 0; index < count; ++index) {
      positions[index] *= weights[index];
    }
    const kernels::WinogradSquare square{0, outputs * channels, channels, 0, outputs, 0, outputs};
    transform.transformOutput(positions.data(), width, channels,
                              {.image = output.data(),
                               .square = square,
                               .bias = bias.data(),
                               .addend = output.data(),
                               .addendSquare = square,
                               .activation = {Activation::Kind::kClamp, -1, 100}});
    EXPECT_TRUE(allClose(output.values(), expected))
        << "kernel " << transform.kernel << " stride " << transform.stride << " tile "
        << transform.tile << " size " << size << " channels " << channels;
  }
};

TEST_P(WinogradKernel, ThereAndBackIsAConvolution) {
  for (const kernels::WinogradTransform& transform : kernels().winograd.transforms) {
    for (int size = 1; size < transform.side; ++size) {
      for (const int channels : {1, kernels().lanes, 3 * kernels().lanes - 1}) {
        expectConvolves(transform, size, channels);
      }
    }
  }
}

TEST_P(WinogradKernel, WeightsComeBackAndZerosExactly) {
  for (const kernels::WinogradTransform& transform : kernels().winograd.transforms) {
    const int64_t count = int64_t{64} * kernels().lanes;
    std::vector<float> taps = randomFloats(count * transform.kernel * transform.kernel, 1);
    std::ranges::replace_if(
        taps, [](float tap) { return std::abs(tap) < 0.3F; }, 0);
    const GuardedArray<float> positions(count * transform.side * transform.side);
    std::ranges::copy(taps, positions.data());
    ASSERT_TRUE(transform.transformWeights(positions.data(), count));
    transform.restoreWeights(positions.data(), count);
    EXPECT_TRUE(allClose({positions.data(), taps.size()}, taps, 4e-6));
    EXPECT_EQ(std::count(positions.data(), positions.data() + taps.size(), 0),
              std::ranges::count(taps, 0));
    positions[count + 1] = INFINITY;
    EXPECT_FALSE(transform.transformWeights(positions.data(), count));
  }
}

TEST_P(WinogradKernel, TellsOfSquaresThatItWouldSpoil) {
  for (const kernels::WinogradTransform& transform : kernels().winograd.transforms) {
    const int side = transform.side;
    const int64_t channels = 2 * kernels().lanes + 1;
    const GuardedArray<float> positions(int64_t{3} * kernels().lanes * side * side);
    const auto isEven = [&](float background, int64_t pixel, float value) {
      const GuardedArray image(std::vector<float>(channels * side * side, background));
      image[pixel * channels + channels - 1] = value;
      return transform.transformInput(image.data(),
                                      {0, side * channels, channels, 0, side, 0, side}, channels,
                                      positions.data(), int64_t{3} * kernels().lanes);
    };
    for (int pixel = 0; pixel < side * side; ++pixel) {
      EXPECT_TRUE(isEven(1, pixel, 100));
      EXPECT_TRUE(isEven(0, pixel, 0));
      for (const float marker : {INFINITY, NAN, -3.4e38F}) {
        EXPECT_FALSE(isEven(1, pixel, marker));
      }
    }
    EXPECT_FALSE(isEven(1, 1, -9999));
    EXPECT_FALSE(isEven(0, side, 1));
  }
}

TEST_P(WinogradKernel, TellsSparseSquaresFromOutliers) {
  for (const kernels::WinogradTransform& transform : kernels().winograd.transforms) {
    const int side = transform.side;
    const int64_t channels = kernels().lanes + 1;
    const auto fitOf = [&](float background, int64_t pixel, float value) {
      const GuardedArray image(std::vector<float>(channels * side * side, background));
      image[pixel * channels + channels - 1] = value;
      return transform.fitByWindows(image.data(), {0, side * channels, channels, 0, side, 0, side},
                                    channels);
    };
    for (int pixel = 0; pixel < side * side; ++pixel) {
      EXPECT_TRUE(fitOf(0, pixel, 1).isEven);
      EXPECT_FALSE(fitOf(1, pixel, -9999).isEven);
      EXPECT_FALSE(fitOf(1e-30F, pixel, 1).isEven);
      EXPECT_FALSE(fitOf(0, pixel, NAN).isEven);
      EXPECT_FALSE(fitOf(0, pixel, -3.4e38F).isEven);
    }
    // Only the first window holds the corner.
    EXPECT_EQ(fitOf(0, 0, 1).zeroWindows, (1 << (transform.tile * transform.tile)) - 2);
  }
}

LINNET_ON_EVERY_TIER(WinogradKernel);

}  // namespace
}  // namespace linnet::test
