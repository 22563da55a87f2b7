/// The kernels of block formats, on rows that are not whole numbers.
#include <cmath>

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

  static void expectProduct(const kernels::ProductShape& shape, const std::vector<float>& rows,
                            double tolerance) {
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
        sum += double{rows[cell / columns * shape.depth + step]} *
               blocks.reals[step * columns + cell % columns];
      }
      expected.push_back(static_cast<float>(sum));
    }
    EXPECT_TRUE(allClose(output.values(), expected, tolerance)) << "blocks of " << shape.blockSize;
  }
};

class ExactRows : public BlockKernel {};
class WidenedPanels : public BlockKernel {};

std::vector<const ProductKernel*> blockKernels(bool onlyWidening) {
  auto list = listedKernels({WeightFormat::kInt4Blocks, WeightFormat::kInt8Blocks});
  std::erase_if(
      list, [&](const ProductKernel* kernel) { return onlyWidening && kernel->unpack == nullptr; });
  return list;
}

TEST_P(ExactRows, KeepThePrecisionOfFloat32AndTheirOutliers) {
  for (const int64_t blockSize : {8, 32, 128}) {
    const kernels::ProductShape shape = shapeOf(blockSize);
    std::vector<float> rows = randomFloats(2 * shape.depth, 3);
    if (suits(shape)) {
      // A kernel that suits only whole groups slices its rows, and sums them exactly.
      expectProduct(shape, rows, suits(shapeOf(8)) ? 2e-5 : 5e-7);
      for (const float outlier : {1e9F, INFINITY, NAN}) {
        rows[5] = outlier;
        expectProduct(shape, rows, 2e-5);
      }
    }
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

LINNET_ON_KERNELS(ExactRows, blockKernels(/*onlyWidening=*/false));
LINNET_ON_KERNELS(WidenedPanels, blockKernels(/*onlyWidening=*/true));

}  // namespace
}  // namespace linnet::test
