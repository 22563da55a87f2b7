#include "backend/cpu/kernels/planar_window.h"

#include <cmath>
#include <functional>

#include "backend/cpu/kernels/window.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

using kernels::PlaneBlock;

class PlanarKernel : public TierTest {
 protected:
  using PlainTaps = std::function<float(const std::vector<float>& taps, int64_t y, int64_t x)>;

  const kernels::PlanarKernels& planar() { return kernels().window.planar; }

  /// Runs a kernel on blocks at the edges of tiles and vectors, with three series of `count` taps.
  void expectLike(int64_t count, const std::function<void(const PlaneBlock&)>& kernel,
                  const PlainTaps& plain, const std::vector<float>& outliers = {}) {
    const int64_t lanes = kernels().lanes;
    for (const int64_t rows : {1, 3, 8, 14, 17, 27}) {
      for (const int64_t columns : {int64_t{1}, lanes, 2 * lanes + 1, 9 * lanes - 1}) {
        const int64_t stride = rows == 1 && count == 1 ? 0 : columns + 3;
        const std::vector<kernels::TapSeries> series{{0, count}, {3, count}, {1, count}};
        std::vector<float> values = randomFloats((rows + count + PlaneBlock::kOverreach) * stride +
                                                     columns + 3 + PlaneBlock::kOverreach * lanes,
                                                 1);
        for (size_t index = 0; index < values.size() && !outliers.empty(); ++index) {
          values[index] =
              outliers[static_cast<size_t>(std::abs(values[index]) * 1000) % outliers.size()];
        }
        const GuardedArray source(values);
        const GuardedArray<float> target(rows * (columns + 1) - 1);
        std::vector<float> expected = target.values();
        for (int64_t cell = 0; cell < rows * columns; ++cell) {
          const int64_t y = cell / columns;
          const int64_t x = cell % columns;
          std::vector<float> taps;
          for (int64_t tap = 0; tap < 3 * count; ++tap) {
            taps.push_back(values[(y + tap % count) * stride + x + series[tap / count].offset]);
          }
          expected[y * (columns + 1) + x] = plain(taps, y, x);
        }
        kernel(
            {source.data(), stride, series.data(), 3, rows, columns, target.data(), columns + 1});
        ASSERT_TRUE(allClose(target.values(), expected)) << rows << " by " << columns;
      }
    }
  }
};

TEST_P(PlanarKernel, CopiesSpacedColumnsWithPadding) {
  const int64_t columns = int64_t{3} * kernels().lanes;
  for (const int64_t step : {1, 2, 3, 4}) {
    for (const int64_t width : {int64_t{1}, int64_t{7}, columns * step - 5, columns * step + 2}) {
      for (int64_t form = 0; form < 9 && width > 0; ++form) {
        const int64_t planeOffset = form % 3 * 4 * width;
        const int64_t firstColumn = form / 3 * 4 - 5;
        const GuardedArray tensor(randomFloats(12 * width, 1));
        const int64_t rowStep = 1 + form % 2;
        const int64_t stride = columns - form % 2;
        const GuardedArray<float> target(6 * stride + columns);
        planar().copy({tensor.data(), 12 * width, planeOffset, 4, width, -9, -1, rowStep, 7,
                       firstColumn, step, columns, target.data(), stride});
        for (int64_t cell = 0; cell < 7 * stride; ++cell) {
          const int64_t y = cell / stride * rowStep - 1;
          const int64_t x = firstColumn + cell % stride * step;
          const bool inside = y >= 0 && y < 4 && x >= 0 && x < width;
          ASSERT_EQ(target[cell], inside ? tensor[planeOffset + y * width + x] : -9) << step;
        }
      }
    }
  }
}

TEST_P(PlanarKernel, ConvolvesSeriesOfAnyLength) {
  for (const int64_t count : {1, 2, 7, 8, 13, 15}) {
    const GuardedArray weights(randomFloats(3 * count, 2));
    const bool clamps = count % 2 == 0;
    const Activation activation{clamps ? Activation::Kind::kClamp : Activation::Kind::kTanh, -1, 2};
    expectLike(
        count,
        [&](const PlaneBlock& block) {
          planar().convolve(block, weights.data(), 0.5F, activation);
        },
        [&](const std::vector<float>& taps, int64_t, int64_t) {
          float sum = 0.5F;
          for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
            sum += taps[tap] * weights[tap];
          }
          return clamps ? std::clamp(sum, -1.0F, 2.0F) : std::tanh(sum);
        });
  }
}

TEST_P(PlanarKernel, SumsAndScales) {
  const std::vector<float> factors = randomFloats(400, 3);
  const kernels::PlaneFactors given{3, factors.data() + 1, factors.data()};
  expectLike(
      1, [&](const PlaneBlock& block) { planar().sum(block, &given); },
      [&](const std::vector<float>& taps, int64_t y, int64_t x) {
        return (taps[0] + taps[1] + taps[2]) * 3 * factors[y + 1] * factors[x];
      });
}

TEST_P(PlanarKernel, FindsTheMaximumAndItsTap) {
  const auto winner = [](const std::vector<float>& taps) {
    int best = -1;
    for (int tap = 0; tap < std::ssize(taps); ++tap) {
      if (std::isnan(taps[tap]) || taps[tap] > (best < 0 ? -INFINITY : taps[best])) {
        best = tap;
      }
    }
    return best;
  };
  const std::vector<float> outliers{NAN, -INFINITY, -INFINITY, -INFINITY, INFINITY, -1, 2, 2};
  expectLike(
      1, planar().max,
      [&](const auto& taps, int64_t, int64_t) { return taps[std::max(winner(taps), 0)]; },
      outliers);
  expectLike(
      1, planar().argMax,
      [&](const auto& taps, int64_t, int64_t) { return static_cast<float>(winner(taps)); },
      outliers);
}

TEST_P(PlanarKernel, AccumulatesRows) {
  const int64_t lanes = kernels().lanes;
  for (const int64_t columns : {int64_t{1}, lanes, lanes + 1, 3 * lanes}) {
    const GuardedArray source(randomFloats(2 * columns, 1));
    const GuardedArray target(randomFloats(2 * columns + 1, 2));
    std::vector<float> expected = target.values();
    for (int64_t cell = 0; cell < 2 * columns; ++cell) {
      expected[cell + cell / columns] += source[cell];
    }
    planar().accumulate(
        {source.data(), columns, nullptr, 0, 2, columns, target.data(), columns + 1});
    EXPECT_EQ(target.values(), expected);
  }
}

LINNET_ON_EVERY_TIER(PlanarKernel);

}  // namespace
}  // namespace linnet::test
