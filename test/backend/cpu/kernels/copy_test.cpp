#include "backend/cpu/kernels/copy.h"

#include <bit>

#include "byte_reference.h"
#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/tiers.h"

namespace linnet::test {
namespace {

class CopyKernelTest : public TierTest {};

TEST_P(CopyKernelTest, InterleaveRowsOfAnyLengthAndLeaveTheGaps) {
  constexpr int64_t kRows = 3;
  for (int64_t columns = 1; columns <= 35; ++columns) {
    const kernels::InterleavedRows layout{.columns = columns,
                                          .evenStride = columns + 5,
                                          .oddStride = columns,
                                          .targetStride = 2 * columns + 3};
    const GuardedArray<float> even(randomFloats((kRows - 1) * layout.evenStride + columns, 1));
    const GuardedArray<float> odd(randomFloats(kRows * columns, 2));
    const GuardedArray<float> target((kRows - 1) * layout.targetStride + 2 * columns);
    std::vector<float> expected = target.values();
    for (int64_t row = 0; row < kRows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t pair = row * layout.targetStride + 2 * column;
        expected[pair] = even[row * layout.evenStride + column];
        expected[pair + 1] = odd[row * layout.oddStride + column];
      }
    }
    kernels().copy.interleave(layout, kRows, even.data(), odd.data(), target.data());
    EXPECT_EQ(target.values(), expected) << columns;
  }
}

TEST_P(CopyKernelTest, RepeatsReversesAndSkipsInRowsOfAnyLength) {
  constexpr int64_t kRows = 9;
  for (const int64_t bytes : {1, 2, 4, 8}) {
    for (int64_t columns = 1; columns <= 70; columns += 1 + columns / 8) {
      for (const int64_t step : {0, -1, 2}) {
        const int64_t span = (columns - 1) * std::abs(step) + 1;
        const int64_t start = step < 0 ? span - 1 : 0;
        const GuardedArray<uint8_t> source(randomIntegers(kRows * span * bytes, 1));
        const GuardedArray<uint8_t> target(kRows * columns * bytes);
        (step == 0 ? kernels().copy.repeat : kernels().copy.strided)(
            {{}, {kRows, span * bytes, columns * bytes}, {columns, step * bytes, bytes}, bytes},
            reinterpret_cast<const std::byte*>(source.data()) + start * bytes,
            reinterpret_cast<std::byte*>(target.data()));
        for (int64_t index = 0; index < kRows * columns * bytes; ++index) {
          const int64_t element = index / bytes;
          const int64_t read = element / columns * span + start + element % columns * step;
          ASSERT_EQ(target[index], source[read * bytes + index % bytes]) << columns;
        }
      }
    }
  }
}

TEST_P(CopyKernelTest, FillsALongRowWithZerosOfEitherSign) {
  constexpr int64_t kCount = 3001;
  for (const float value : {0.0F, -0.0F}) {
    const GuardedArray<uint32_t> target(std::vector<uint32_t>(kCount, 1));
    kernels().copy.repeat({{}, {}, {kCount, 0, 4}, 4}, reinterpret_cast<const std::byte*>(&value),
                          reinterpret_cast<std::byte*>(target.data()));
    EXPECT_EQ(target.values(), std::vector(kCount, std::bit_cast<uint32_t>(value)));
  }
}

TEST_P(CopyKernelTest, TransposesColumnsThatLieAPowerOfTwoApart) {
  constexpr int64_t kStride = 512;
  for (const int64_t bytes : {1, 2, 4, 8}) {
    for (const int64_t rows : {17, 64}) {
      for (const int64_t columns : {33, 131}) {
        const GuardedArray<uint8_t> source(
            randomIntegers((columns - 1) * kStride + rows * bytes, 1));
        const GuardedArray<uint8_t> target(rows * columns * bytes);
        kernels().copy.transpose(
            {{}, {rows, bytes, columns * bytes}, {columns, kStride, bytes}, bytes},
            reinterpret_cast<const std::byte*>(source.data()),
            reinterpret_cast<std::byte*>(target.data()));
        for (int64_t index = 0; index < rows * columns * bytes; ++index) {
          const int64_t element = index / bytes;
          ASSERT_EQ(
              target[index],
              source[element % columns * kStride + element / columns * bytes + index % bytes]);
        }
      }
    }
  }
}

TEST_P(CopyKernelTest, TransposesInEveryOrderOfTiles) {
  struct Sizes {
    int64_t planes, rows, columns, sourceStride, targetStride;  // Strides of 0 are dense.
  };
  for (const int64_t bytes : {1, 2, 4, 8}) {
    for (auto [planes, rows, columns, sourceStride, targetStride] :
         {Sizes{40, 17, 18, 0, 0}, Sizes{2, 70, 35, 0, 0}, Sizes{2, 35, 70, 0, 0},
          Sizes{2, 133, 35, 4096, 512}, Sizes{1, 133, 70, 2048, 2048}}) {
      sourceStride = std::max(sourceStride, rows * bytes);
      targetStride = std::max(targetStride, columns * bytes);
      const kernels::CopyBlock block{{planes, columns * sourceStride, rows * targetStride},
                                     {rows, bytes, targetStride},
                                     {columns, sourceStride, bytes},
                                     bytes};
      const GuardedArray<uint8_t> source(
          randomIntegers((planes * columns - 1) * sourceStride + rows * bytes, 1));
      const GuardedArray<uint8_t> target((planes * rows - 1) * targetStride + columns * bytes);
      std::vector<uint8_t> expected = target.values();
      for (int64_t row = 0; row < planes * rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          std::copy_n(
              source.data() + (row / rows * columns + column) * sourceStride + row % rows * bytes,
              bytes, &expected[row * targetStride + column * bytes]);
        }
      }
      kernels().copy.transpose(block, reinterpret_cast<const std::byte*>(source.data()),
                               reinterpret_cast<std::byte*>(target.data()));
      EXPECT_TRUE(target.values() == expected) << bytes << " bytes, " << rows << " x " << columns;
    }
  }
}

LINNET_ON_EVERY_TIER(CopyKernelTest);

}  // namespace
}  // namespace linnet::test
