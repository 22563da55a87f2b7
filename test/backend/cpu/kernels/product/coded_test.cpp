/// The kernels of coded panels, for GGUF's formats and for MatMulNBits.
#include <cmath>

#include "../byte_reference.h"
#include "backend/cpu/kernels/coded_panels.h"
#include "base/arithmetic.h"
#include "kernel_test.h"
#include "support/gguf_blocks.h"

namespace linnet::test {
namespace {

using Scaling = kernels::BlockCoding::Scaling;

class CodedKernel : public KernelTest {
 protected:
  /// `reals` are the weights, as [column][step].
  static void expectProduct(kernels::ProductShape shape, const kernels::Weights& weights,
                            std::span<const float> reals, const std::vector<float>& rows) {
    const int64_t depth = shape.depth;
    const int64_t columns = std::ssize(reals) / depth;
    shape.rows = std::ssize(rows) / depth;
    const GuardedArray input(rows);
    const GuardedArray bias(randomFloats(columns, 1));
    const GuardedArray addend(randomFloats(shape.rows * columns, 2));
    const GuardedArray<float> output(shape.rows * columns);
    multiply(shape, {input.data(), depth, depth}, weights, columns,
             {.output = output.data(),
              .outputStride = columns,
              .bias = bias.data(),
              .addend = addend.data(),
              .addendStride = columns});
    const std::vector<float> rounded = roundedToBytes(rows);
    for (int64_t cell = 0; cell < output.size(); ++cell) {
      double sum = double{bias[cell % columns]} + addend[cell];
      double size = 1;
      for (int64_t step = 0; step < depth; ++step) {
        const double term =
            double{rounded[cell / columns * depth + step]} * reals[cell % columns * depth + step];
        sum += term;
        size += std::abs(term);
      }
      ASSERT_NEAR(output[cell], sum, 1e-6 * size)
          << "at " << cell << " of " << shape.rows << " x " << depth << " x " << columns;
    }
  }

  /// Also that the panel gives the weights back exactly.
  static void expectProducts(const kernels::ProductShape& shape, const kernels::Weights& weights,
                             std::span<const float> reals) {
    const int64_t columns = std::ssize(reals) / shape.depth;
    const GuardedArray<std::byte> panel = packed(weights, shape, columns);
    const GuardedArray<float> unpacked(std::ssize(reals));
    for (int64_t column = 0; column < columns; ++column) {
      kernels::unpackCodedColumn(panel.data(), shape, kernel().panelWidth, column,
                                 unpacked.data() + column * shape.depth);
    }
    ASSERT_EQ(unpacked.values(), std::vector(reals.begin(), reals.end()));
    for (const int64_t rows : {1, 2, 3, 6, 11, 12, 13, 29}) {
      std::vector<float> values = randomFloats(rows * shape.depth, rows);
      std::fill_n(values.begin(), 32, 0.0F);
      std::fill_n(values.end() - 32, 32, rows % 2 == 0 ? 1.0F : -1.0F);
      ASSERT_NO_FATAL_FAILURE(expectProduct(shape, weights, reals, values));
    }
  }

  static kernels::ProductShape shapeOf(const BlockTraits& traits, int64_t depth) {
    kernels::ProductShape shape{.depth = depth};
    kernels::describeGgufBlocks(traits.format, shape);
    return shape;
  }

  static kernels::Weights weightsOf(const GuardedArray<uint8_t>& bytes, int64_t columns) {
    return {.values = {bytes.data(), kUInt8, 0, 1, bytes.size() / columns}};
  }

  static GuardedArray<uint8_t> guarded(const Constant& bytes) {
    const std::span<const uint8_t> values = bytes.values<uint8_t>();
    return GuardedArray(std::vector(values.begin(), values.end()));
  }
};

TEST_P(CodedKernel, MultipliesEachOfGgufsFormats) {
  for (const BlockTraits& traits : kBlockFormats) {
    SCOPED_TRACE(traits.name);
    for (const int64_t columns : {1, kernel().panelWidth / 2 + 1, kernel().panelWidth}) {
      const int64_t depth = (1 + columns % 3) * traits.weights;
      const GgufBlocks blocks(traits, columns, depth, columns);
      expectProducts(shapeOf(traits, depth), weightsOf(guarded(blocks.bytes), columns),
                     blocks.reals.values<float>());
    }
  }
}

TEST_P(CodedKernel, KeepsWeightsAtAboutTheirStoredWidth) {
  for (const BlockTraits& traits : kBlockFormats) {
    const int64_t width = kernel().panelWidth;
    EXPECT_LE(100 * kernel().panelBytes(shapeOf(traits, traits.weights), width),
              103 * traits.bytes * width)
        << traits.name;
  }
}

/// Sums of 16 bits come nearest to their limits with the first and last codes.
TEST_P(CodedKernel, DoesNotSaturate) {
  for (const BlockTraits& traits : kBlockFormats) {
    for (const uint8_t byte : {0x00, 0x7F, 0x80, 0xFF}) {
      // Scales of 0x2C2C are about a sixteenth.
      std::vector<uint8_t> block(traits.bytes, byte);
      const bool endsInScales = traits.format == BlockFormat::kQ6_K;
      const bool hasLeast =
          traits.format == BlockFormat::kQ4_1 || traits.format == BlockFormat::kQ5_1;
      const int scaleBytes = endsInScales ? 18 : traits.weights > 32 ? 16 : hasLeast ? 4 : 2;
      std::fill_n(endsInScales ? block.end() - scaleBytes : block.begin(), scaleBytes, 0x2C);
      const Constant reals = GgufBlocks::realsOf(traits, Constant::of({1, traits.bytes}, block));
      std::vector<float> rows(7 * traits.weights, 1);
      std::fill_n(rows.begin(), traits.weights, -1);
      SCOPED_TRACE(concat(traits.name, " of ", int{byte}));
      expectProduct(shapeOf(traits, traits.weights), weightsOf(GuardedArray(block), 1),
                    reals.values<float>(), rows);
    }
  }
}

TEST_P(CodedKernel, AValueThatIsNotFiniteSpoilsOnlyItsOwnRow) {
  const GgufBlocks blocks(kBlockFormats[0], 1, 64, 1);
  kernels::ProductShape shape = shapeOf(kBlockFormats[0], 64);
  shape.rows = 2;
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    const GuardedArray input(randomFloats(128, 1));
    input[40] = value;
    const GuardedArray<float> output(2);
    multiply(shape, {input.data(), 64, 64}, weightsOf(guarded(blocks.bytes), 1), 1,
             {.output = output.data(), .outputStride = 1});
    EXPECT_FALSE(std::isfinite(output[0])) << value;
    EXPECT_TRUE(std::isfinite(output[1])) << value;
  }
}

TEST_P(CodedKernel, MultipliesCodesWithSeparateScales) {
  constexpr int64_t kDepth = 384;
  const int64_t columns = kernel().panelWidth - 1;
  for (const uint8_t bits : {4, 8}) {
    for (const Scaling scaling : {Scaling::kHalf, Scaling::kFloat, Scaling::kFloatAndZero}) {
      const int64_t length = scaling == Scaling::kFloat ? 32 : 128;
      const int64_t blocks = kDepth / length;
      const GuardedArray<uint8_t> codes(randomIntegers(columns * kDepth * bits / 8, 1));
      const GuardedArray<uint8_t> zeros(randomIntegers(ceilDivide(columns * blocks * bits, 8), 2));
      const std::vector<float> given = randomFloats(columns * blocks, 3, -0.01F, 0.01F);
      const Constant scales = tensor(scaling == Scaling::kHalf ? kFloat16 : kFloat32,
                                     {columns * blocks}, {given.begin(), given.end()});
      const auto fieldOf = [&](const GuardedArray<uint8_t>& bytes, int64_t index) {
        return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
      };
      const bool hasZeros = scaling == Scaling::kFloatAndZero;
      std::vector<float> reals;
      for (int64_t index = 0; index < columns * kDepth; ++index) {
        const int zero = hasZeros ? fieldOf(zeros, index / length) : 1 << (bits - 1);
        reals.push_back(static_cast<float>(fieldOf(codes, index) - zero) *
                        static_cast<float>(scales.real(index / length)));
      }
      SCOPED_TRACE(concat(int{bits}, " bits, scaling ", static_cast<int>(scaling)));
      expectProducts({.format = WeightFormat::kCodedBlocks,
                      .depth = kDepth,
                      .blockSize = hasZeros ? length / 2 : length,
                      .coding = {bits, scaling}},
                     {.values = {codes.data(), kUInt8, 0, 1, kDepth},
                      .blockScales = {scales.blob()->address(), scales.type(), 0, 1, blocks},
                      .blockZeroPoints = {hasZeros ? zeros.data() : nullptr, kUInt8, 0, 1, blocks},
                      .blockLength = length},
                     reals);
    }
  }
}

LINNET_ON_KERNELS(CodedKernel, listedKernels({WeightFormat::kCodedBlocks}));

}  // namespace
}  // namespace linnet::test
