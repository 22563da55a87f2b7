/// The kernels of block formats, on rows that are not whole numbers.
#include <cmath>
#include <functional>
#include <numeric>

#include "../byte_reference.h"
#include "base/arithmetic.h"
#include "kernel_test.h"
#include "support/numbers.h"

namespace linnet::test {
namespace {

/// Seeded weights without zero points, and the floats that they stand for as [step][column].
struct SeededBlocks {
  SeededBlocks(const kernels::ProductShape& shape, int64_t columns)
      : bits(shape.format == WeightFormat::kInt4Blocks ? 4 : 8),
        bytes(randomIntegers(shape.depth * columns * bits / 8, 1)),
        scales(randomFloats(shape.depth / shape.blockSize * columns, 2, -0.01F, 0.01F)),
        weights{.values = {bytes.data(), bits == 4 ? DataType::kUInt4 : DataType::kUInt8, 0,
                           columns, 1},
                .blockScales = {scales.data(), DataType::kFloat32, 0, columns, 1},
                .blockLength = shape.blockSize} {
    for (int64_t index = 0; index < shape.depth * columns; ++index) {
      const int field = bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
      reals.push_back(static_cast<float>(field - (1 << (bits - 1))) *
                      scales[index / columns / shape.blockSize * columns + index % columns]);
    }
  }

  int bits;
  GuardedArray<uint8_t> bytes;
  GuardedArray<float> scales;
  kernels::Weights weights;
  std::vector<float> reals;
};

class BlockKernel : public KernelTest {
 protected:
  static bool suits(const kernels::ProductShape& shape) {
    return kernel().suits == nullptr || kernel().suits(shape);
  }

  static kernels::ProductShape shapeOf(int64_t blockSize) {
    return {.format = kernel().format, .rows = 2, .depth = 3 * blockSize, .blockSize = blockSize};
  }

  /// `meant` is what the rows stand for once the kernel has rounded them.
  static void expectProduct(const kernels::ProductShape& shape, const std::vector<float>& rows,
                            const std::vector<float>& meant, double tolerance) {
    const int64_t columns = kernel().panelWidth;
    const SeededBlocks blocks(shape, columns);
    const GuardedArray input(rows);
    const GuardedArray<float> output(shape.rows * columns);
    multiply(shape, {input.data(), shape.depth, shape.depth}, blocks.weights, columns,
             {.output = output.data(), .outputStride = columns});
    std::vector<float> expected;
    for (int64_t cell = 0; cell < output.size(); ++cell) {
      double sum = 0;
      for (int64_t step = 0; step < shape.depth; ++step) {
        sum += double{meant[cell / columns * shape.depth + step]} *
               blocks.reals[step * columns + cell % columns];
      }
      expected.push_back(static_cast<float>(sum));
    }
    EXPECT_TRUE(allClose(output.values(), expected, tolerance)) << "blocks of " << shape.blockSize;
  }
};

class ExactRows : public BlockKernel {};
class RoundedRows : public BlockKernel {};
class WidenedPanels : public BlockKernel {};

template <typename Predicate>
std::vector<const ProductKernel*> blockKernels(const Predicate& wanted) {
  auto list = listedKernels({WeightFormat::kInt4Blocks, WeightFormat::kInt8Blocks});
  std::erase_if(list, [&](const ProductKernel* kernel) { return !wanted(*kernel); });
  return list;
}

bool roundsRows(const ProductKernel& kernel) {
  return kernel.suits != nullptr && !kernel.suits({.rows = 1, .depth = 32, .blockSize = 32});
}

TEST_P(ExactRows, KeepThePrecisionOfFloat32AndTheirOutliers) {
  for (const int64_t blockSize : {8, 32, 128}) {
    const kernels::ProductShape shape = shapeOf(blockSize);
    std::vector<float> rows = randomFloats(2 * shape.depth, 3);
    if (suits(shape)) {
      // A kernel that suits only whole groups slices its rows, and sums them exactly.
      expectProduct(shape, rows, rows, suits(shapeOf(8)) ? 2e-5 : 5e-7);
      for (const float outlier : {1e9F, INFINITY, NAN}) {
        rows[5] = outlier;
        expectProduct(shape, rows, rows, 2e-5);
      }
    }
  }
}

TEST_P(RoundedRows, HaveEightBitsAndAScaleForEachGroup) {
  kernels::ProductShape shape = shapeOf(64);
  for (shape.rows = 1; shape.rows <= 13; ++shape.rows) {
    std::vector<float> rows = randomFloats(shape.rows * shape.depth, 5);
    std::fill_n(rows.begin(), 32, 0.0F);
    std::fill_n(rows.begin() + 32, 32, 1.0F);
    std::vector<float> rounded = rows;
    for (auto group = rounded.begin(); group < rounded.end(); group += 32) {
      const float largest = std::accumulate(group, group + 32, 1e-30F, [](float most, float value) {
        return std::max(most, std::abs(value));
      });
      std::transform(group, group + 32, group, [=](float value) {
        return std::nearbyint(value * (127 / largest)) * largest / 127;
      });
    }
    expectProduct(shape, rows, rounded, 1e-5);
  }
}

TEST_P(WidenedPanels, HoldTheWeightsExactly) {
  const kernels::ProductShape shape = shapeOf(8);
  const int64_t width = kernel().panelWidth;
  const SeededBlocks blocks(shape, width);
  const GuardedArray<float> floats(16 * width);
  kernel().unpack(packed(blocks.weights, shape, width).data(), shape, width, 8, 16, floats.data());
  EXPECT_EQ(floats.values(), std::vector(blocks.reals.begin() + 8 * width, blocks.reals.end()));
}

LINNET_ON_KERNELS(ExactRows, blockKernels(std::not_fn(roundsRows)));
LINNET_ON_KERNELS(RoundedRows, blockKernels(roundsRows));
LINNET_ON_KERNELS(WidenedPanels, blockKernels(std::mem_fn(&ProductKernel::unpack)));

}  // namespace
}  // namespace linnet::test
