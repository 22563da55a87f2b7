#include "backend/cpu/kernels/block_gemm.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "byte_reference.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

/// A strip of seeded weights, and the floats that they stand for as [step][lane].
struct SeededStrip {
  SeededStrip(int64_t lanes, int bits, int64_t blocks, int64_t blockSize, uint32_t seed)
      : bytes(randomIntegers(lanes * blocks * (5 + blockSize * bits / 8), seed)),
        strip{reinterpret_cast<const std::byte*>(bytes.data()), blocks, blockSize, bits} {
    const int mask = (1 << bits) - 1;
    for (int64_t block = 0; block < blocks; ++block) {
      uint8_t* header = bytes.data() + block * bytes.size() / blocks;
      const std::vector<float> scales = randomFloats(lanes, seed + block, -0.01F, 0.01F);
      std::memcpy(header, scales.data(), lanes * sizeof(float));
      for (int64_t index = 0; index < blockSize * lanes; ++index) {
        const int64_t step = index / lanes;
        const int64_t lane = index % lanes;
        const int zeroPoint = header[4 * lanes + lane] &= mask;
        const uint8_t byte = header[5 * lanes + (step * bits / 32 * lanes + lane) * 4 + step % 4];
        const int weight = byte >> (bits == 4 ? step & 4 : 0) & mask;
        reals.push_back(static_cast<float>(weight - zeroPoint) * scales[lane]);
      }
    }
  }

  void appendProduct(const float* input, std::vector<float>& sums) const {
    const int64_t depth = strip.blocks * strip.blockSize;
    const int64_t lanes = std::ssize(reals) / depth;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      double sum = 0;
      for (int64_t step = 0; step < depth; ++step) {
        sum += double{input[step]} * reals[step * lanes + lane];
      }
      sums.push_back(static_cast<float>(sum));
    }
  }

  GuardedArray<uint8_t> bytes;
  kernels::BlockStrip strip;
  std::vector<float> reals;
};

class BlockGemmTest : public TierTest {};

TEST_P(BlockGemmTest, WidensAndMultipliesARow) {
  const int64_t lanes = kernels().lanes;
  for (const int bits : {4, 8}) {
    for (const int64_t blockSize : {8, 32, 128}) {
      const SeededStrip weights(lanes, bits, 3, blockSize, 1);
      const GuardedArray<float> widened(3 * blockSize * lanes);
      kernels().blockGemm.widen(weights.strip, widened.data(), lanes);
      EXPECT_EQ(widened.values(), weights.reals);

      const GuardedArray<float> input(randomFloats(3 * blockSize, 2));
      const GuardedArray<float> blockSums(3);
      for (int64_t step = 0; step < input.size(); ++step) {
        blockSums[step / blockSize] += input[step];
      }
      const GuardedArray<float> sums(lanes);
      kernels().blockGemm.multiplyRow(weights.strip, input.data(), blockSums.data(), sums.data());
      std::vector<float> expected;
      weights.appendProduct(input.data(), expected);
      EXPECT_TRUE(allClose(sums.values(), expected, 2e-5));
    }
  }
}

TEST_P(BlockGemmTest, MultipliesRoundedRows) {
  const kernels::IntegerBlockKernels& integers = kernels().integerBlocks;
  if (integers.multiply == nullptr) {
    GTEST_SKIP() << "this tier multiplies in floats";
  }
  constexpr int64_t kRuns = 4;
  constexpr int64_t kDepth = kRuns * kernels::RoundedRows::kRunLength;
  const int64_t lanes = kernels().lanes;
  const SeededStrip strips[] = {{lanes, 4, 4, 32, 3}, {lanes, 4, 2, 64, 4}};
  const GuardedArray<std::byte> panel(kRuns * integers.panelRunBytes);
  integers.unpack(strips[0].strip, 0, panel.data());
  integers.unpack(strips[1].strip, 1, panel.data());
  for (int64_t rows = 1; rows <= 13; ++rows) {
    const GuardedArray<float> input(randomFloats(rows * kDepth, 5));
    std::fill_n(input.data(), 32, 0.0F);
    std::fill_n(input.data() + 32, 32, 1.0F);
    const GuardedArray<uint8_t> bytes(input.size());
    const GuardedArray<float> scales(rows * kRuns);
    const GuardedArray<float> sums(rows * 2 * lanes);
    const kernels::RoundedRows rounded{bytes.data(), scales.data(), rows, kRuns};
    integers.round(input.data(), rounded);
    integers.multiply(rounded, panel.data(), sums.data());

    for (float* run = input.data(); run < input.data() + input.size(); run += 32) {
      const float largest = std::accumulate(run, run + 32, 1e-30F, [](float most, float value) {
        return std::max(most, std::abs(value));
      });
      std::transform(run, run + 32, run, [=](float value) {
        return std::nearbyint(value * (127 / largest)) * largest / 127;
      });
    }
    std::vector<float> expected;
    for (int64_t index = 0; index < 2 * rows; ++index) {
      strips[index % 2].appendProduct(input.data() + index / 2 * kDepth, expected);
    }
    ASSERT_TRUE(allClose(sums.values(), expected)) << rows;
  }
}

/// Runs of seeded digits, and the floats that they stand for.
std::vector<float> seedRuns(std::span<kernels::SlicedRun> runs) {
  const auto digits = randomIntegers(std::ssize(runs) * 32 * 3, 6);
  const uint8_t* next = digits.data();
  std::vector<float> reals;
  for (kernels::SlicedRun& run : runs) {
    run.sum = 0;
    run.scale = std::ldexp(1.0F, -22 - *next % 3);
    for (int step = 0; step < 32; ++step) {
      int32_t whole = 0;
      for (int digit = 2; digit >= 0; --digit) {
        const int value = (*next++ - 128) / (digit == 2 ? 3 : 1);
        run.digits[digit][step] = static_cast<int8_t>(value);
        whole = whole * 256 + value;
      }
      run.sum += whole;
      reals.push_back(static_cast<float>(whole) * run.scale);
    }
  }
  return reals;
}

TEST_P(BlockGemmTest, MultipliesASlicedRow) {
  if (kernels().integerBlocks.multiplySliced == nullptr) {
    GTEST_SKIP() << "this tier multiplies in floats";
  }
  for (const int64_t blockSize : {32, 128}) {
    const SeededStrip first(kernels().lanes, 4, 3, blockSize, 1);
    const SeededStrip second(kernels().lanes, 4, 3, blockSize, 9);
    std::vector<kernels::SlicedRun> runs(3 * blockSize / 32);
    std::vector<float> expected;
    const std::vector<float> input = seedRuns(runs);
    first.appendProduct(input.data(), expected);
    second.appendProduct(input.data(), expected);
    const GuardedArray<float> sums(std::ssize(expected));
    kernels().integerBlocks.multiplySliced(first.strip, second.strip, runs.data(), sums.data());
    EXPECT_TRUE(allClose(sums.values(), expected, 5e-7));
  }
}

LINNET_ON_EVERY_INTEGER_TIER(BlockGemmTest);

}  // namespace
}  // namespace linnet::test
