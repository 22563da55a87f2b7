/// Multiplies a row or two by 4-bit blocks, about as precisely as floats would.
#include "backend/cpu/kernels/coded_panels.h"
#include "backend/cpu/kernels/product/block_weights.h"
#include "backend/cpu/kernels/product/integer/byte_dots.h"

namespace linnet::kernels::LINNET_BUILD {

#if defined(LINNET_X86) || (HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_DOTPROD))

namespace {

using BlockReaders = BlockReader[kBlockPanelVectors];

/// Vectors of columns go in pairs, so a lone last one is multiplied twice.
HWY_INLINE BlockReader readerOf(const Product& product, int64_t vector) {
  return {product.weights, *product.shape, vector * kLanes < product.width ? vector : 0};
}

/// A group as integers within 2^22, which keep about as much of its sum as floats do. Each is
/// sliced into signed digits of base 256, the lowest first. Three products of bytes then cost less
/// than converting each weight to a float.
struct SlicedGroup {
  static constexpr int kBits = 22;
  static constexpr int kDigits = 3;

  int8_t digits[kDigits][kGroupLength];
  int32_t sum;
  float scale;
};

SlicedGroup sliceGroup(const float* values) {
  constexpr int32_t kExponentMask = 0x7F800000;
  constexpr int32_t kLeastNormal = 0x00800000;
  constexpr int32_t kToScale = (SlicedGroup::kBits - 1) * kLeastNormal;
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  int32_t exponent = kToScale + kLeastNormal;
  for (int step = 0; step < kGroupLength; ++step) {
    exponent = HWY_MAX(exponent, __builtin_bit_cast(int32_t, values[step]) & kExponentMask);
  }
  SlicedGroup group{};
  group.scale = __builtin_bit_cast(float, exponent - kToScale);
  const float factor = 1 / group.scale;
  for (int step = 0; step < kGroupLength; ++step) {
    const int32_t whole = __builtin_bit_cast(int32_t, values[step] * factor + kRounder) -
                          __builtin_bit_cast(int32_t, kRounder);
    group.sum += whole;
    // A digit of 128 or more counts as negative, and carries into the next.
    group.digits[0][step] = static_cast<int8_t>(whole);
    group.digits[1][step] = static_cast<int8_t>((whole + 0x80) >> 8);
    group.digits[2][step] = static_cast<int8_t>((whole + 0x8080) >> 16);
  }
  return group;
}

int64_t slicedRowBytes(const ProductShape& shape) {
  return judgedRowBytes(shape) +
         blockCount(shape) * shape.blockSize / kGroupLength * int64_t{sizeof(SlicedGroup)};
}

void sliceRows(const LeftMatrix& left, int64_t rows, const ProductShape& shape, std::byte* target) {
  RowWalk<float> walk(left);
  for (int64_t row = 0; row < rows; ++row, target += slicedRowBytes(shape)) {
    const float* values = copyAndJudgeRow(walk.next(), shape, target);
    auto* sliced = reinterpret_cast<SlicedGroup*>(target + judgedRowBytes(shape));
    for (int64_t step = 0; !isOutlierRow(target) && step < blockCount(shape) * shape.blockSize;
         step += kGroupLength) {
      *sliced++ = sliceGroup(values + step);
    }
  }
}

/// The exact sums of a group's integers by the next weights of each reader, zero points included.
HWY_INLINE void multiplySlicedGroup(const SlicedGroup& group, BlockReaders& readers,
                                    Ints (&sums)[kBlockPanelVectors]) {
  const Ints mask = hn::Set(kInts, 0x0F0F0F0F);
  Ints partial[kBlockPanelVectors][SlicedGroup::kDigits];
  unroll<kBlockPanelVectors * SlicedGroup::kDigits>([&](auto index) LINNET_INLINE {
    partial[index % kBlockPanelVectors][index / kBlockPanelVectors] = hn::Zero(kInts);
  });
  unroll<kGroupWords / 2>([&](auto pair) LINNET_INLINE {
    const Ints words[] = {readers[0].words(), readers[1].words()};
    unroll<2>([&](auto half) LINNET_INLINE {
      const Ints weights[] = {hn::And(hn::ShiftRight<4 * decltype(half)::value>(words[0]), mask),
                              hn::And(hn::ShiftRight<4 * decltype(half)::value>(words[1]), mask)};
      unroll<SlicedGroup::kDigits>([&](auto digit) LINNET_INLINE {
        const Ints input = splatWord(group.digits[digit] + (2 * pair + half) * 4);
        unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE {
          Ints& sum = partial[vector][digit];
          sum = addFourSteps(sum, weights[vector], input);
          keepOrder(sum);
        });
      });
    });
  });
  unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE {
    const auto& [low, middle, high] = partial[vector];
    const Ints upper = hn::Add(hn::ShiftLeft<8>(totalOfPartial(high)), totalOfPartial(middle));
    sums[vector] = hn::Add(hn::ShiftLeft<8>(upper), totalOfPartial(low));
  });
}

void multiplySlicedRow(const Product& product, const SlicedGroup* input, float* output) {
  const int64_t groupsPerBlock = product.shape->blockSize / kGroupLength;
  BlockReaders readers = {readerOf(product, 0), readerOf(product, 1)};
  Vector totals[] = {zero(), zero()};
  for (int64_t block = blockCount(*product.shape); block > 0; --block) {
    const Vector scales[] = {readers[0].scales(), readers[1].scales()};
    const Ints zeroPoints[] = {readers[0].zeroPoints(), readers[1].zeroPoints()};
    for (const SlicedGroup* end = input + groupsPerBlock; input < end; ++input) {
      Ints sums[kBlockPanelVectors];
      multiplySlicedGroup(*input, readers, sums);
      unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE {
        const Ints sum = hn::Sub(sums[vector], hn::Mul(zeroPoints[vector], splatWord(&input->sum)));
        totals[vector] =
            hn::MulAdd(hn::Mul(toFloats(sum), splat(input->scale)), scales[vector], totals[vector]);
      });
    }
  }
  store(totals[0], output);
  store(totals[1], output + kLanes);
}

void multiplySlicedRows(const Product& product) {
  multiplyRowByRow(product, [&](const float*, const std::byte* sliced, float* sums) {
    multiplySlicedRow(product, reinterpret_cast<const SlicedGroup*>(sliced), sums);
  });
}

}  // namespace

extern constinit const ProductKernel kInt4SlicedGemm = [] {
  ProductKernel kernel = blockKernel("int4 rows", WeightFormat::kInt4Blocks);
  kernel.suits = [](const ProductShape& shape) {
    return shape.rows <= kFewRows && shape.blockSize % kGroupLength == 0 &&
           shape.depth % kGroupLength == 0;
  };
  kernel.cost = 3;
  kernel.preparedRowBytes = slicedRowBytes;
  kernel.prepareRows = sliceRows;
  kernel.multiply = multiplySlicedRows;
  return kernel;
}();

#else

extern constinit const ProductKernel kInt4SlicedGemm{};

#endif

}  // namespace linnet::kernels::LINNET_BUILD
