#include <cmath>

#include "backend/cpu/ops/linear/multiplier.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

class PairedGemmKernel : public TierTest {
 protected:
  void SetUp() override {
    if (kernels().gemm.pairedInThrees == nullptr) {
      GTEST_SKIP() << "this tier has no paired products";
    }
  }

  static void expectAccurate(const std::vector<float>& left, const std::vector<float>& right,
                             int64_t depth) {
    for (const auto* paired : {kernels().gemm.pairedInThrees, kernels().gemm.pairedInFours}) {
      SCOPED_TRACE(paired->steps);
      expectAccurate(*paired, left, right, depth);
    }
  }

  /// Each result must be near the exact one, relative to the size of its terms.
  static void expectAccurate(const kernels::PairedGemmKernels& paired,
                             const std::vector<float>& left, const std::vector<float>& right,
                             int64_t depth) {
    const int64_t rows = std::ssize(left) / depth;
    const int64_t columns = std::ssize(right) / depth;
    const cpu::Multiplier multiplier({.kernels = &kernels()}, depth, columns, {.paired = &paired});
    const cpu::PanelLayout& layout = multiplier.layout();
    const GuardedArray<float> weights(layout.size());
    layout.pack({.data = right.data(), .depthStride = columns, .columnStride = 1}, weights.data());
    layout.balance(weights.data());

    const GuardedArray input(left);
    const GuardedArray<float> balanced(rows * layout.preparedRowSize());
    const GuardedArray<float> output(rows * columns);
    paired.balanceRows({.input = {.data = input.data(), .rowStride = depth, .runLength = depth},
                        .rows = rows,
                        .depthScales = weights.data() + layout.depthScalesAt(),
                        .pairedSteps = paired.steps,
                        .target = balanced.data(),
                        .termsAt = layout.rowTermsAt()});
    multiplier.multiply({.input = {.data = balanced.data(),
                                   .rowStride = layout.preparedRowSize(),
                                   .runLength = layout.depth()},
                         .weights = weights.data(),
                         .rows = rows,
                         .output = output.data(),
                         .outputStride = columns});
    for (int64_t cell = 0; cell < rows * columns; ++cell) {
      double sum = 0;
      double size = 0;
      for (int64_t step = 0; step < depth; ++step) {
        const double term = static_cast<double>(left[cell / columns * depth + step]) *
                            right[step * columns + cell % columns];
        sum += term;
        size += std::abs(term);
      }
      ASSERT_NEAR(output[cell], sum, 1e-5 * size) << rows << "x" << depth << "x" << columns;
    }
  }
};

TEST_P(PairedGemmKernel, MultipliesEveryTileShape) {
  for (int64_t columns = 49; columns <= 140; columns += 7) {
    for (int64_t rows = 1; rows <= 17; ++rows) {
      const int64_t depth = rows == 17 ? 1201 : 56 + rows;
      expectAccurate(randomFloats(rows * depth, 1), randomFloats(depth * columns, 2), depth);
    }
  }
}

TEST_P(PairedGemmKernel, BalancesRowsAndColumnsOfAnySize) {
  constexpr int64_t kSide = 96;
  std::vector<float> left = randomFloats(kSide * kSide, 1, 0, 1);
  std::vector<float> right = randomFloats(kSide * kSide, 2);
  for (int64_t cell = 0; cell < kSide * kSide; ++cell) {
    left[cell] = std::ldexp(left[cell], static_cast<int>(cell / kSide % 41) - 20);
    right[cell] = std::ldexp(right[cell], static_cast<int>(cell % kSide % 37) - 18);
  }
  expectAccurate(left, right, kSide);
}

LINNET_ON_EVERY_TIER(PairedGemmKernel);

}  // namespace
}  // namespace linnet::test
