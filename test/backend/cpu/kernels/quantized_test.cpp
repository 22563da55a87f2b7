
#include "backend/cpu/kernels/product.h"
#include "base/arithmetic.h"
#include "byte_reference.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

constexpr int64_t kRunLengths[] = {1,  2,  3,  4,  7,  8,  15, 16,  17,
                                   31, 32, 33, 48, 63, 64, 65, 150, 256};

class QuantizedKernelTest : public TierTest {
 protected:
  static const kernels::QuantizedKernels& quantized() { return kernels().quantized; }
};

TEST_P(QuantizedKernelTest, QuantizesAndBack) {
  for (const int64_t count : kRunLengths) {
    const GuardedArray<float> input(randomFloats(3 * count, 1, -9, 9));
    const GuardedArray<uint8_t> bytes(3 * count);
    const GuardedArray<uint8_t> pixels(4 * count);
    const GuardedArray<float> back(3 * count);
    quantized().quantize(input.data(), 3 * count, 0.06F, 117, bytes.data());
    quantized().quantizePlanes(input.data(), 3, count, count, 0.06F, 117, pixels.data());
    quantized().dequantize(bytes.data(), 3 * count, 0.06F, 117, back.data());
    for (int64_t index = 0; index < 3 * count; ++index) {
      ASSERT_EQ(bytes[index], byteOf(input[index] / 0.06F, {.zeroPoint = 117}));
      ASSERT_EQ(pixels[index % count * 4 + index / count], bytes[index]);
      ASSERT_EQ(pixels[index % count * 4 + 3], 117);
      ASSERT_EQ(back[index], scaled(bytes[index] - 117, 0.06F));
    }
  }
}

TEST_P(QuantizedKernelTest, RoundsTiesToEvenAndSaturates) {
  const GuardedArray<float> input({0.5F, 1.5F, -2.5F, 1e20F, -1e20F, INFINITY, -INFINITY, NAN});
  const GuardedArray<uint8_t> bytes(input.size());
  quantized().quantize(input.data(), input.size(), 1, 11, bytes.data());
  EXPECT_EQ(bytes.values(), (std::vector<uint8_t>{11, 13, 9, 255, 0, 255, 0, 11}));
}

TEST_P(QuantizedKernelTest, RangeHoldsZeroAndIgnoresNan) {
  for (const int64_t count : kRunLengths) {
    const GuardedArray<float> input(randomFloats(count + 1, 2, 1, 2));
    input[count / 2] = NAN;
    input[count] = 3;
    EXPECT_EQ(quantized().range(input.data(), count + 1).low, 0);
    EXPECT_EQ(quantized().range(input.data(), count + 1).high, 3);
    input[count] = -4;
    EXPECT_EQ(quantized().range(input.data(), count + 1).low, -4);
  }
}

TEST_P(QuantizedKernelTest, RequantizesWithAResidualAsAddWould) {
  constexpr int64_t kRows = 3;
  for (const int64_t columns : kRunLengths) {
    const int64_t stride = roundUp(columns, kernels().lanes);
    const auto sums = randomIntegers<int32_t>(kRows * stride, 3, -70000, 70000);
    const GuardedArray<float> scales(randomFloats(columns, 4, 0.001F, 0.003F));
    const auto addend = randomIntegers(kRows * columns, 5);
    const GuardedArray<uint8_t> alone(kRows * columns);
    const GuardedArray<uint8_t> added(kRows * columns);
    const kernels::ByteRange range{.zeroPoint = 131, .low = 20, .high = 250};
    const kernels::Requantization requantization{
        .range = range,
        .addendZeroPoint = 90,
        .addendFactor = 0.71F,
        .resultFactor = 0.83F,
        .sumRange = {.zeroPoint = 55, .low = 55, .high = 230}};
    kernels::Epilogue epilogue{.output = alone.data(),
                               .outputStride = columns,
                               .addendStride = columns,
                               .type = DataType::kUInt8,
                               .scales = scales.data(),
                               .requantization = &requantization};
    quantized().finishSums({sums.data(), stride}, kRows, columns, epilogue);
    for (int64_t index = 0; index < alone.size(); ++index) {
      const int32_t sum = sums[index / columns * stride + index % columns];
      ASSERT_EQ(alone[index], byteOf(scaled(sum, scales[index % columns]), range));
    }
    quantized().add({alone.data(), columns, false, range.zeroPoint, 0.83F},
                    {addend.data(), columns, false, 90, 0.71F},
                    {added.data(), columns, kRows, columns, requantization.sumRange});
    epilogue.addend = epilogue.output = addend.data();
    quantized().finishSums({sums.data(), stride}, kRows, columns, epilogue);
    ASSERT_EQ(addend.values(), added.values()) << columns;
  }
}

TEST_P(QuantizedKernelTest, ScalesSumsToFloats) {
  constexpr int64_t kRows = 2;
  for (const int64_t columns : kRunLengths) {
    const int64_t stride = roundUp(columns, kernels().lanes);
    const auto sums = randomIntegers<int32_t>(kRows * stride, 6, -900, 900);
    const GuardedArray<float> scales(randomFloats(columns, 9));
    const GuardedArray<float> bias(randomFloats(columns, 10));
    const GuardedArray<float> output(randomFloats(kRows * columns, 11));
    std::vector<float> expected = output.values();
    for (int64_t index = 0; index < output.size(); ++index) {
      const int64_t column = index % columns;
      const int32_t sum = sums[index / columns * stride + column];
      expected[index] =
          std::max(scaled(sum, scales[column] / 4) + bias[column] + expected[index], 0.0F);
    }
    quantized().finishSums({sums.data(), stride}, kRows, columns,
                           {.output = output.data(),
                            .outputStride = columns,
                            .bias = bias.data(),
                            .addend = output.data(),
                            .addendStride = columns,
                            .activation = {Activation::Kind::kClamp, 0, INFINITY},
                            .scales = scales.data(),
                            .inputScale = 0.25F});
    ASSERT_EQ(output.values(), expected) << columns;
  }
}

TEST_P(QuantizedKernelTest, AddsAndMultiplies) {
  for (const int64_t columns : kRunLengths) {
    for (const bool repeats : {false, true}) {
      const auto left = randomIntegers(2 * columns, 12);
      const auto right = randomIntegers(repeats ? 1 : columns, 13);
      const kernels::ByteTerm first{left.data(), columns, false, 120, 0.9F};
      const kernels::ByteTerm second{right.data(), 0, repeats, 30, 0.01F};
      const kernels::ByteRange range{.zeroPoint = 99, .low = 3, .high = 201};
      const GuardedArray<uint8_t> sums(left.size());
      const GuardedArray<uint8_t> products(left.size());
      quantized().add(first, second, {sums.data(), columns, 2, columns, range});
      quantized().multiply(first, second, {products.data(), columns, 2, columns, range});
      for (int64_t index = 0; index < left.size(); ++index) {
        const float one = scaled(left[index] - 120, 0.9F);
        const float other = scaled(right[index % right.size()] - 30, 0.01F);
        ASSERT_EQ(sums[index], byteOf(one + other, range));
        ASSERT_EQ(products[index], byteOf(one * other, range));
      }
    }
  }
}

TEST_P(QuantizedKernelTest, LooksUpEveryByte) {
  const auto table = randomIntegers(256, 14);
  const GuardedArray<uint8_t> bytes(256 + 37);
  std::iota(bytes.data(), bytes.data() + bytes.size(), 0);
  quantized().lookUp(bytes.data(), bytes.size(), table.data(), bytes.data());
  for (int64_t index = 0; index < bytes.size(); ++index) {
    ASSERT_EQ(bytes[index], table[index % 256]);
  }
}

TEST_P(QuantizedKernelTest, SumsPixels) {
  for (const int64_t length : kRunLengths) {
    const auto input = randomIntegers(2 * length + 3, 15);
    const GuardedArray<int32_t> sums(std::vector<int32_t>(roundUp(length, kernels().lanes), 5));
    quantized().sumPixels(input.data(), 2, length + 3, length, sums.data());
    for (int64_t index = 0; index < length; ++index) {
      ASSERT_EQ(sums[index], 5 + input[index] + input[length + 3 + index]);
    }
  }
}

TEST_P(QuantizedKernelTest, SumsBytes) {
  for (const int64_t length : kRunLengths) {
    const auto input = randomIntegers(length, 16);
    ASSERT_EQ(quantized().sum(input.data(), length),
              std::accumulate(input.data(), input.data() + length, 0));
  }
}

LINNET_ON_EVERY_TIER(QuantizedKernelTest);

}  // namespace
}  // namespace linnet::test
