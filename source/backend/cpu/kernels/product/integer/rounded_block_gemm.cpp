/// Multiplies by 4-bit blocks with the instructions for bytes. A row is cut into groups of 32
/// values, which become integers with a scale for each group.
#include "backend/cpu/kernels/product/block_weights.h"
#include "backend/cpu/kernels/simd/dot_product.h"

namespace linnet::kernels::LINNET_BUILD {

#if defined(LINNET_X86) || (HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_DOTPROD))

namespace {

/// What is added to the rounded input, since x86 multiplies unsigned by signed bytes.
constexpr uint8_t kRoundedOffset = HWY_TARGET == HWY_NEON ? 0 : 128;

/// Adds to the partial sums of a group the products of four steps. On x86, `left` is unsigned.
HWY_INLINE Ints addGroupProducts(Ints partial, Ints left, Ints right) {
#if HWY_TARGET == HWY_NEON
  return Ints(
      vdotq_s32(partial.raw, vreinterpretq_s8_s32(left.raw), vreinterpretq_s8_s32(right.raw)));
#elif defined(LINNET_HAS_VNNI)
  return addLaneProducts(partial, left, right);
#else
  // Weights within 15 cannot saturate a pair. The 16-bit sums may wrap on the way, but once the
  // offset is taken off they are at most 16 * 128 * 15, and so are right.
  return Ints{LINNET_X86(add_epi16)(partial.raw, LINNET_X86(maddubs_epi16)(left.raw, right.raw))};
#endif
}

HWY_INLINE Ints totalOfGroup(Ints partial) {
#if HWY_TARGET == HWY_NEON || defined(LINNET_HAS_VNNI)
  return partial;
#else
  return Ints{LINNET_X86(madd_epi16)(partial.raw, LINNET_X86(set1_epi16)(1))};
#endif
}

constexpr int kGroupLength = 32;
constexpr int kGroupSteps = kGroupLength / 4;
constexpr int kRoundedTileRows = kRegisters == 32 ? 6 : 3;

// For each group, an expanded panel has these lines, each with a vector for every vector of
// columns: the weights of each step, the partial sums that cancel the offset, and the scales.
constexpr int kInitialLine = kGroupSteps;
constexpr int kScaleLine = kGroupSteps + 1;
constexpr int64_t kPanelLineBytes = int64_t{kBlockPanelVectors} * kByteLanes;
constexpr int64_t kPanelGroupBytes = (kScaleLine + 1) * kPanelLineBytes;

bool hasWholeGroups(const ProductShape& shape) {
  return shape.blockSize % kGroupLength == 0 && shape.depth % kGroupLength == 0;
}

/// A rounded row is a byte for each value, and then the scales.
int64_t roundedRowBytes(const ProductShape& shape) {
  return shape.depth + shape.depth / kGroupLength * int64_t{sizeof(float)};
}

void roundRow(const float* input, int64_t depth, std::byte* target) {
  constexpr int kVectors = kGroupLength / kLanes;
  constexpr int kAtOnce = HWY_MIN(kVectors, kQuarters);
  auto* bytes = reinterpret_cast<uint8_t*>(target);
  auto* scales = reinterpret_cast<float*>(target + depth);
  const Narrower narrower({.zeroPoint = 128, .low = 1});
  for (int64_t group = 0; group < depth / kGroupLength; ++group, input += kGroupLength) {
    // Compared as integers, so that NaN wins and reaches the result through the scale.
    Ints most = hn::Zero(kInts);
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      most = hn::Max(most, hn::BitCast(kInts, hn::Abs(load(input + vector * kLanes))));
    });
    const float largest = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, most)));
    scales[group] = largest * (1.0F / INT8_MAX);
    const Vector factor = splat(INT8_MAX / largest);
    unroll<kVectors / kAtOnce>([&](auto part) LINNET_INLINE {
      constexpr int kFirst = decltype(part)::value * kAtOnce * kLanes;
      Vector steps[kAtOnce];
      unroll<kAtOnce>([&](auto vector) LINNET_INLINE {
        steps[vector] = hn::Mul(load(input + kFirst + vector * kLanes), factor);
      });
      storeFirstBytes(hn::Xor(narrower.inOrder(steps), splatBytes(128 - kRoundedOffset)),
                      bytes + group * kGroupLength + kFirst, int64_t{kAtOnce} * kLanes);
    });
  }
}

void roundRows(const LeftMatrix& left, int64_t rows, const ProductShape& shape, std::byte* target) {
  RowWalk<float> walk(left);
  for (int64_t row = 0; row < rows; ++row) {
    roundRow(walk.next(), shape.depth, target + row * roundedRowBytes(shape));
  }
}

/// Vectors of columns go in pairs, so a lone last one is multiplied twice.
HWY_INLINE BlockReader readerOf(const Product& product, int64_t vector) {
  return {product.weights, *product.shape, vector * kLanes < product.width ? vector : 0};
}

int64_t expandedPanelBytes(const ProductShape& shape, int64_t /*steps*/) {
  return blockCount(shape) * shape.blockSize / kGroupLength * kPanelGroupBytes;
}

void expandToBytes(BlockReader reader, const ProductShape& shape, std::byte* target) {
  const int64_t groupsPerBlock = shape.blockSize / kGroupLength;
  const Ints offsets = hn::BitCast(kInts, splatBytes(kRoundedOffset));
  for (int64_t block = blockCount(shape); block > 0; --block) {
    const Vector scales = reader.scales();
    const Bytes zeroPoints =
        hn::BitCast(kBytes, hn::Mul(reader.zeroPoints(), hn::Set(kInts, 0x01010101)));
    for (int64_t group = 0; group < groupsPerBlock; ++group, target += kPanelGroupBytes) {
      Bytes negatedSum = splatBytes(0);
      unroll<kGroupSteps / 2>([&](auto pair) LINNET_INLINE {
        const Ints words = reader.words();
        const Ints halves[] = {words, hn::ShiftRight<4>(words)};
        unroll<2>([&](auto half) LINNET_INLINE {
          const Bytes weights =
              hn::Sub(hn::And(hn::BitCast(kBytes, halves[half]), splatBytes(0x0F)), zeroPoints);
          storeAs(weights, target + (2 * pair + half) * kPanelLineBytes);
          negatedSum = hn::Sub(negatedSum, weights);
        });
      });
      storeAs(addGroupProducts(hn::Zero(kInts), offsets, hn::BitCast(kInts, negatedSum)),
              target + kInitialLine * kPanelLineBytes);
      storeAs(scales, target + kScaleLine * kPanelLineBytes);
    }
  }
}

template <int kRows>
void multiplyRoundedTile(const std::byte* bytes, const ProductShape& shape, const std::byte* panel,
                         float* output) {
  const int64_t groups = shape.depth / kGroupLength;
  const int64_t rowBytes = roundedRowBytes(shape);
  const std::byte* scales = bytes + shape.depth;
  const auto forEachSum = [](const auto& body) LINNET_INLINE {
    unroll<kRows>([&](auto row) LINNET_INLINE {
      unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE { body(row, vector); });
    });
  };
  const auto lineAt = [&](int line, int vector) LINNET_INLINE {
    return loadAs<Ints>(panel + line * kPanelLineBytes + int64_t{vector} * kByteLanes);
  };
  Vector sums[kRows][kBlockPanelVectors];
  forEachSum([&](auto row, auto vector) LINNET_INLINE { sums[row][vector] = zero(); });
  for (int64_t group = 0; group < groups;
       ++group, bytes += kGroupLength, panel += kPanelGroupBytes) {
    Ints partial[kRows][kBlockPanelVectors];
    forEachSum([&](auto row, auto vector)
                   LINNET_INLINE { partial[row][vector] = lineAt(kInitialLine, vector); });
    unroll<kGroupSteps>([&](auto step) LINNET_INLINE {
      forEachSum([&](auto row, auto vector) LINNET_INLINE {
        int32_t word = 0;
        __builtin_memcpy(&word, bytes + row * rowBytes + step * 4, sizeof(word));
        partial[row][vector] =
            addGroupProducts(partial[row][vector], hn::Set(kInts, word), lineAt(step, vector));
      });
    });
    forEachSum([&](auto row, auto vector) LINNET_INLINE {
      const Vector scale = hn::Mul(hn::BitCast(kFloats, lineAt(kScaleLine, vector)),
                                   splat(floatsAt(scales + row * rowBytes)[group]));
      sums[row][vector] =
          hn::MulAdd(toFloats(totalOfGroup(partial[row][vector])), scale, sums[row][vector]);
    });
  }
  forEachSum([&](auto row, auto vector) LINNET_INLINE {
    store(sums[row][vector], output + (row * kBlockPanelVectors + vector) * kLanes);
  });
}

void multiplyRoundedRows(const Product& product) {
  const ProductShape& shape = *product.shape;
  for (int64_t vector = 0; vector < kBlockPanelVectors; ++vector) {
    expandToBytes(readerOf(product, vector), shape, product.workspace + vector * kByteLanes);
  }
  // The sums wait for the epilogue in the first-level cache.
  constexpr int64_t kSumRows = 48;
  float sums[kSumRows][kBlockPanelWidth];
  RowWalk<float> walk(product.left);
  Epilogue epilogue = product.epilogue;
  for (int64_t first = 0; first < product.rows; first += kSumRows) {
    const int64_t rows = HWY_MIN(product.rows - first, kSumRows);
    for (int64_t row = 0, height = 0; row < rows; row += height) {
      height = rows - row >= kRoundedTileRows ? kRoundedTileRows : HWY_MIN(rows - row, 2);
      const auto tile = height == 1   ? multiplyRoundedTile<1>
                        : height == 2 ? multiplyRoundedTile<2>
                                      : multiplyRoundedTile<kRoundedTileRows>;
      tile(reinterpret_cast<const std::byte*>(walk.next(height)), shape, product.workspace,
           sums[row]);
    }
    epilogue.moveWithin(product.epilogue, first, 0);
    finishFloatSums(sums[0], kBlockPanelWidth, rows, product.columns, epilogue);
  }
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

using BlockReaders = BlockReader[kBlockPanelVectors];

/// The exact sums of a group's integers by the next weights of each reader, zero points included.
HWY_INLINE void multiplySlicedGroup(const SlicedGroup& group, BlockReaders& readers,
                                    Ints (&sums)[kBlockPanelVectors]) {
  const Ints mask = hn::Set(kInts, 0x0F0F0F0F);
  Ints partial[kBlockPanelVectors][SlicedGroup::kDigits];
  unroll<kBlockPanelVectors * SlicedGroup::kDigits>([&](auto index) LINNET_INLINE {
    partial[index % kBlockPanelVectors][index / kBlockPanelVectors] = hn::Zero(kInts);
  });
  unroll<kGroupSteps / 2>([&](auto pair) LINNET_INLINE {
    const Ints words[] = {readers[0].words(), readers[1].words()};
    unroll<2>([&](auto half) LINNET_INLINE {
      const Ints weights[] = {hn::And(hn::ShiftRight<4 * decltype(half)::value>(words[0]), mask),
                              hn::And(hn::ShiftRight<4 * decltype(half)::value>(words[1]), mask)};
      unroll<SlicedGroup::kDigits>([&](auto digit) LINNET_INLINE {
        const Ints input = splatWord(group.digits[digit] + (2 * pair + half) * 4);
        unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE {
          Ints& sum = partial[vector][digit];
          sum = addGroupProducts(sum, weights[vector], input);
          keepOrder(sum);
        });
      });
    });
  });
  unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE {
    const auto& [low, middle, high] = partial[vector];
    const Ints upper = hn::Add(hn::ShiftLeft<8>(totalOfGroup(high)), totalOfGroup(middle));
    sums[vector] = hn::Add(hn::ShiftLeft<8>(upper), totalOfGroup(low));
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

extern constinit const ProductKernel kInt4RoundedGemm = [] {
  ProductKernel kernel = blockKernel("int4 by int8", WeightFormat::kInt4Blocks);
  kernel.suits = [](const ProductShape& shape) {
    return shape.mayRoundRows && hasWholeGroups(shape);
  };
  kernel.cost = 0.5;
  kernel.tileRows = kRoundedTileRows;
  kernel.preparedRowBytes = roundedRowBytes;
  kernel.prepareRows = roundRows;
  kernel.workspaceBytes = expandedPanelBytes;
  kernel.multiply = multiplyRoundedRows;
  return kernel;
}();

extern constinit const ProductKernel kInt4SlicedGemm = [] {
  ProductKernel kernel = blockKernel("int4 rows", WeightFormat::kInt4Blocks);
  kernel.suits = [](const ProductShape& shape) {
    return shape.rows <= kFewRows && hasWholeGroups(shape);
  };
  kernel.cost = 3;
  kernel.preparedRowBytes = slicedRowBytes;
  kernel.prepareRows = sliceRows;
  kernel.multiply = multiplySlicedRows;
  return kernel;
}();

#else

extern constinit const ProductKernel kInt4RoundedGemm{};
extern constinit const ProductKernel kInt4SlicedGemm{};

#endif

}  // namespace linnet::kernels::LINNET_BUILD
