/// Multiplies block formats by rows that are rounded to bytes.
#include "backend/cpu/kernels/product/integer/block_dots.h"

namespace linnet::kernels::LINNET_BUILD {

#if defined(LINNET_HAS_BLOCK_DOTS)

namespace {

/// What is added to the input of an expanded panel, since x86 multiplies unsigned by signed bytes.
constexpr uint8_t kRoundedOffset = HWY_TARGET == HWY_NEON ? 0 : 128;

/// Whether products of two whole bytes are summed without saturating.
#if defined(LINNET_HAS_VNNI) || HWY_TARGET == HWY_NEON
constexpr bool kHasByteDots = true;
#else
constexpr bool kHasByteDots = false;
#endif

constexpr int kRoundedTileRows = kRegisters == 32 ? 6 : 3;

// For each group, an expanded panel has these lines, each with a vector for every vector of
// columns: the weights of each step, the partial sums that cancel the offset, and the scales.
// 4-bit weights have their zero points taken off. Bytes would not fit then, so they are 128 less,
// and one more line says how much too large that leaves them.
constexpr int kInitialLine = kGroupSteps;
constexpr int kScaleLine = kGroupSteps + 1;
constexpr int kExcessLine = kGroupSteps + 2;
constexpr int64_t kPanelLineBytes = int64_t{kBlockPanelVectors} * kByteLanes;
constexpr int64_t kPanelGroupBytes = (kExcessLine + 1) * kPanelLineBytes;

/// A rounded row is a byte for each value, and then one of these for each group.
struct RoundedGroup {
  float scale;
  int32_t sum;
};

int64_t roundedRowBytes(const ProductShape& shape) {
  return shape.depth + shape.depth / kGroupLength * int64_t{sizeof(RoundedGroup)};
}

void roundRow(const float* input, int64_t depth, uint8_t offset, std::byte* target) {
  constexpr int kVectors = kGroupLength / kLanes;
  constexpr int kAtOnce = HWY_MIN(kVectors, kQuarters);
  auto* bytes = reinterpret_cast<uint8_t*>(target);
  auto* facts = reinterpret_cast<RoundedGroup*>(target + depth);
  const Narrower narrower({.zeroPoint = 128, .low = 1});
  for (int64_t group = 0; group < depth / kGroupLength; ++group, input += kGroupLength) {
    // Compared as integers, so that NaN wins and reaches the result through the scale.
    Ints most = hn::Zero(kInts);
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      most = hn::Max(most, hn::BitCast(kInts, hn::Abs(load(input + vector * kLanes))));
    });
    const float largest = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, most)));
    const Vector factor = splat(INT8_MAX / largest);
    Ints sums = hn::Zero(kInts);
    unroll<kVectors / kAtOnce>([&](auto part) LINNET_INLINE {
      constexpr int kFirst = decltype(part)::value * kAtOnce * kLanes;
      Vector steps[kAtOnce];
      unroll<kAtOnce>([&](auto vector) LINNET_INLINE {
        steps[vector] = hn::Mul(load(input + kFirst + vector * kLanes), factor);
      });
      const Bytes codes = narrower.inOrder(steps);
      uint8_t stored[kByteLanes];
      storeAs(codes, stored);
      unroll<kAtOnce>([&](auto vector) LINNET_INLINE {
        sums = hn::Add(sums, widenBytes(stored + vector * kLanes));
      });
      storeFirstBytes(hn::Xor(codes, splatBytes(128 - offset)),
                      bytes + group * kGroupLength + kFirst, int64_t{kAtOnce} * kLanes);
    });
    facts[group] = {largest * (1.0F / INT8_MAX),
                    hn::GetLane(hn::SumOfLanes(kInts, sums)) - 128 * kGroupLength};
  }
}

void roundRows(const LeftMatrix& left, int64_t rows, const ProductShape& shape, uint8_t offset,
               std::byte* target) {
  RowWalk<float> walk(left);
  for (int64_t row = 0; row < rows; ++row) {
    roundRow(walk.next(), shape.depth, offset, target + row * roundedRowBytes(shape));
  }
}

int64_t expandedPanelBytes(const ProductShape& shape, int64_t /*steps*/) {
  return blockCount(shape) * shape.blockSize / kGroupLength * kPanelGroupBytes;
}

HWY_INLINE Ints negatedPartial(Ints partial) {
  const hn::Repartition<std::conditional_t<kHasByteDots, int32_t, int16_t>, IntTag> lanes;
  return hn::BitCast(kInts, hn::Neg(hn::BitCast(lanes, partial)));
}

template <int kBits>
void expandToBytes(BlockReader reader, const ProductShape& shape, std::byte* target) {
  const int64_t groupsPerBlock = shape.blockSize / kGroupLength;
  const Ints offsets = hn::BitCast(kInts, splatBytes(kRoundedOffset));
  for (int64_t block = blockCount(shape); block > 0; --block) {
    const Vector scales = reader.scales();
    const Ints zeroPoints = reader.zeroPoints();
    const Bytes centres =
        kBits == 8 ? splatBytes(128)
                   : hn::BitCast(kBytes, hn::Mul(zeroPoints, hn::Set(kInts, 0x01010101)));
    for (int64_t group = 0; group < groupsPerBlock; ++group, target += kPanelGroupBytes) {
      Ints offsetSums = hn::Zero(kInts);
      Ints words = hn::Zero(kInts);
      unroll<kGroupSteps>([&](auto step) LINNET_INLINE {
        words = kBits == 8 || step % 2 == 0 ? reader.words() : hn::ShiftRight<4>(words);
        const Bytes codes = hn::And(hn::BitCast(kBytes, words), splatBytes((1 << kBits) - 1));
        const Ints weights = hn::BitCast(kInts, hn::Sub(codes, centres));
        storeAs(weights, target + step * kPanelLineBytes);
        offsetSums = addGroupProducts(offsetSums, offsets, weights);
      });
      storeAs(negatedPartial(offsetSums), target + kInitialLine * kPanelLineBytes);
      storeAs(hn::Sub(zeroPoints, hn::Set(kInts, 128)), target + kExcessLine * kPanelLineBytes);
      storeAs(scales, target + kScaleLine * kPanelLineBytes);
    }
  }
}

template <int kBits, int kRows>
void multiplyRoundedTile(const std::byte* bytes, const ProductShape& shape, const std::byte* panel,
                         float* output) {
  const int64_t groups = shape.depth / kGroupLength;
  const int64_t rowBytes = roundedRowBytes(shape);
  const std::byte* facts = bytes + shape.depth;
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
      const auto& [inputScale, inputSum] =
          reinterpret_cast<const RoundedGroup*>(facts + row * rowBytes)[group];
      const Vector scale =
          hn::Mul(hn::BitCast(kFloats, lineAt(kScaleLine, vector)), splat(inputScale));
      Ints total = totalOfGroup(partial[row][vector]);
      if constexpr (kBits == 8) {
        total = hn::Sub(total, hn::Mul(lineAt(kExcessLine, vector), splatWord(&inputSum)));
      }
      sums[row][vector] = hn::MulAdd(toFloats(total), scale, sums[row][vector]);
    });
  }
  forEachSum([&](auto row, auto vector) LINNET_INLINE {
    store(sums[row][vector], output + (row * kBlockPanelVectors + vector) * kLanes);
  });
}

template <int kBits>
void multiplyRoundedRows(const Product& product) {
  const ProductShape& shape = *product.shape;
  for (int64_t vector = 0; vector < kBlockPanelVectors; ++vector) {
    expandToBytes<kBits>(readerOf(product, vector), shape, product.workspace + vector * kByteLanes);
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
      const auto tile = height == 1   ? multiplyRoundedTile<kBits, 1>
                        : height == 2 ? multiplyRoundedTile<kBits, 2>
                                      : multiplyRoundedTile<kBits, kRoundedTileRows>;
      tile(reinterpret_cast<const std::byte*>(walk.next(height)), shape, product.workspace,
           sums[row]);
    }
    epilogue.moveWithin(product.epilogue, first, 0);
    finishFloatSums(sums[0], kBlockPanelWidth, rows, product.columns, epilogue);
  }
}

/// The partial sums of the next group of each reader's weights, as they are stored. Only VNNI takes
/// whole bytes without a sign and without saturating, so elsewhere they are two halves.
template <int kBits>
HWY_INLINE void multiplyStoredGroup(const std::byte* bytes, BlockReaders& readers,
                                    Ints (&sums)[kBlockPanelVectors]) {
  constexpr bool kWhole = kBits == 8 && kHasByteDots && HWY_ARCH_X86;
  const Ints mask = hn::Set(kInts, 0x0F0F0F0F);
  Ints partial[2][kBlockPanelVectors] = {{hn::Zero(kInts), hn::Zero(kInts)},
                                         {hn::Zero(kInts), hn::Zero(kInts)}};
  unroll<kGroupSteps * kBits / 8>([&](auto word) LINNET_INLINE {
    const Ints inputs[] = {splatWord(bytes + (kBits == 4 ? 2 * word : word) * 4),
                           splatWord(bytes + (kBits == 4 ? 2 * word + 1 : word) * 4)};
    unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE {
      const Ints words = readers[vector].words();
      const Ints halves[] = {kWhole ? words : hn::And(words, mask),
                             hn::And(hn::ShiftRight<4>(words), mask)};
      unroll<kWhole ? 1 : 2>([&](auto half) LINNET_INLINE {
        partial[half][vector] = addGroupProducts(partial[half][vector], halves[half], inputs[half]);
        keepOrder(partial[half][vector]);
      });
    });
  });
  unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE {
    sums[vector] = hn::Add(totalOfGroup(partial[0][vector]),
                           hn::ShiftLeft<kBits - 4>(totalOfGroup(partial[1][vector])));
  });
}

/// For a row or two, which would not repay expanding the panel.
template <int kBits>
void multiplyFewRoundedRows(const Product& product) {
  const ProductShape& shape = *product.shape;
  const int64_t groups = shape.depth / kGroupLength;
  const int64_t groupsPerBlock = shape.blockSize / kGroupLength;
  RowWalk<float> walk(product.left);
  Epilogue epilogue = product.epilogue;
  for (int64_t row = 0; row < product.rows; ++row) {
    const auto* bytes = reinterpret_cast<const std::byte*>(walk.next());
    const auto* facts = reinterpret_cast<const RoundedGroup*>(bytes + shape.depth);
    BlockReaders readers = {readerOf(product, 0), readerOf(product, 1)};
    Vector totals[] = {zero(), zero()};
    for (int64_t group = 0; group < groups;) {
      const Vector scales[] = {readers[0].scales(), readers[1].scales()};
      const Ints zeroPoints[] = {readers[0].zeroPoints(), readers[1].zeroPoints()};
      for (const int64_t end = HWY_MIN(group + groupsPerBlock, groups); group < end; ++group) {
        Ints sums[kBlockPanelVectors];
        multiplyStoredGroup<kBits>(bytes + group * kGroupLength, readers, sums);
        unroll<kBlockPanelVectors>([&](auto vector) LINNET_INLINE {
          const Ints excess = hn::Mul(zeroPoints[vector], splatWord(&facts[group].sum));
          const Vector scale = hn::Mul(scales[vector], splat(facts[group].scale));
          totals[vector] =
              hn::MulAdd(toFloats(hn::Sub(sums[vector], excess)), scale, totals[vector]);
        });
      }
    }
    float sums[kBlockPanelWidth];
    store(totals[0], sums);
    store(totals[1], sums + kLanes);
    epilogue.moveWithin(product.epilogue, row, 0);
    finishFloatSums(sums, 0, 1, product.columns, epilogue);
  }
}

template <int kBits, bool kExpands>
constexpr ProductKernel roundedKernel(const char* name) {
  if constexpr (kExpands && kBits == 8 && !kHasByteDots) {
    return {};
  } else {
    ProductKernel kernel = blockKernel(name, kBlockFormat<kBits>);
    kernel.suits = [](const ProductShape& shape) {
      return shape.mayRoundRows && hasWholeGroups(shape) && (kExpands || shape.rows <= kFewRows);
    };
    kernel.preparedRowBytes = roundedRowBytes;
    kernel.prepareRows = [](const LeftMatrix& left, int64_t rows, const ProductShape& shape,
                            std::byte* target) {
      roundRows(left, rows, shape, kExpands ? kRoundedOffset : 0, target);
    };
    if constexpr (kExpands) {
      kernel.cost = 0.5;
      kernel.tileRows = kRoundedTileRows;
      kernel.workspaceBytes = expandedPanelBytes;
      kernel.multiply = multiplyRoundedRows<kBits>;
    } else {
      kernel.cost = 2;
      kernel.multiply = multiplyFewRoundedRows<kBits>;
    }
    return kernel;
  }
}

}  // namespace

extern constinit const ProductKernel kInt4RoundedRows =
    roundedKernel<4, false>("int4 by int8 rows");
extern constinit const ProductKernel kInt8RoundedRows =
    roundedKernel<8, false>("int8 by int8 rows");
extern constinit const ProductKernel kInt4RoundedGemm = roundedKernel<4, true>("int4 by int8");
extern constinit const ProductKernel kInt8RoundedGemm = roundedKernel<8, true>("int8 by int8");

#else

extern constinit const ProductKernel kInt4RoundedRows{};
extern constinit const ProductKernel kInt8RoundedRows{};
extern constinit const ProductKernel kInt4RoundedGemm{};
extern constinit const ProductKernel kInt8RoundedGemm{};

#endif

}  // namespace linnet::kernels::LINNET_BUILD
