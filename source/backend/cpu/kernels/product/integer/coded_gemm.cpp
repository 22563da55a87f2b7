/// Multiplies many rounded rows by coded panels, as a prompt needs. A panel is first expanded to
/// signed bytes with float scales, in the cache, so one microkernel serves every format.
///
/// The expanded panel is a series of *slices*: the steps that share a scale, which are a group or
/// half of one. A tile sums a slice exactly in integers, and adds that to its floats.
#include "backend/cpu/kernels/product/integer/coded_reader.h"

namespace linnet::kernels::LINNET_BUILD {

#if HWY_TARGET != HWY_SCALAR

namespace {

#if HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_MATMUL_INT8)
#define LINNET_SQUARE_SUMS 1
#endif

/// What makes rows unsigned, where they must be. A slice's sums start from what cancels it.
constexpr uint8_t kRowOffset = kUnsignedLeft ? 128 : 0;

/// A tile has a partial sum and a float for each result. Arm also keeps its rows in registers.
constexpr int kTallCodedTile = kIsAvx512 ? 6 : kRegisters == 32 ? 4 : 3;
constexpr int kLowCodedTile = kRegisters == 32 ? 2 : 1;

// The lines of a slice.
constexpr int kScaleLine = 0;
constexpr int kStartLine = 1;
constexpr int kFirstWordLine = kUnsignedLeft ? 2 : 1;

/// Sums of 16 bits have room for 32 products by 5-bit weights, or 16 by 6-bit ones. So for them,
/// 8-bit weights are split into two planes of 4 bits, which take a pass over the rows each.
constexpr int planesOf(int bits) {
  return kShortPartials && bits == 8 ? 2 : 1;
}

/// Of the slices of one group, in one plane.
constexpr int64_t expandedGroupBytes(int bits) {
  return ((bits == 6 ? 2 : 1) * kFirstWordLine + kGroupWords) * kCodedLineBytes;
}

/// The workspace has the planes, and then a line of shifts for each group.
HWY_INLINE int64_t shiftsOffset(int bits, int64_t groups) {
  return planesOf(bits) * expandedGroupBytes(bits) * groups;
}

/// Stores the slice whose unsigned codes are `codesAt(word)`, with `middle` taken off each.
template <int kWords, typename CodesAt>
HWY_INLINE void storeSlice(Vector scale, uint8_t middle, const CodesAt& codesAt, std::byte* slice) {
  storeAs(scale, slice + kScaleLine * kCodedLineBytes);
  [[maybe_unused]] Ints excess = hn::Zero(kInts);
  unroll<kWords / 2>([&](auto pair) LINNET_INLINE {
    Ints weights[2];
    unroll<2>([&](auto side) LINNET_INLINE {
      constexpr int kWord = 2 * decltype(pair)::value + decltype(side)::value;
      const Bytes codes = hn::BitCast(kBytes, codesAt(std::integral_constant<int, kWord>()));
      weights[side] = hn::BitCast(kInts, hn::Sub(codes, splatBytes(middle)));
      if constexpr (kUnsignedLeft) {
        excess = addFourSteps(excess, eachByte(kRowOffset), weights[side]);
      }
    });
    std::byte* lines = slice + (kFirstWordLine + 2 * pair) * kCodedLineBytes;
#if defined(LINNET_SQUARE_SUMS)
    // Eight steps of two columns in each vector.
    storeAs(hn::InterleaveLower(kInts, weights[0], weights[1]), lines);
    storeAs(hn::InterleaveUpper(kInts, weights[0], weights[1]), lines + kCodedLineBytes);
#else
    storeAs(weights[0], lines);
    storeAs(weights[1], lines + kCodedLineBytes);
#endif
  });
  if constexpr (kUnsignedLeft) {
    const hn::Repartition<std::conditional_t<kShortPartials, int16_t, int32_t>, IntTag> partials;
    storeAs(hn::Neg(hn::BitCast(partials, excess)), slice + kStartLine * kCodedLineBytes);
  }
}

template <int kBits>
HWY_NOINLINE void expandCodedPanel(const Product& product) {
  using Group = CodedGroup<kBits>;
  constexpr int64_t kGroupBytes = expandedGroupBytes(kBits);
  const int64_t groups = product.shape->depth / kGroupLength;
  const bool storesShifts = hasShifts(product.shape->coding);
  std::byte* slices = product.workspace;
  std::byte* shifts = slices + shiftsOffset(kBits, groups);
  CodedReader<kBits> reader(product);
  for (int64_t left = groups; left > 0; --left, slices += kGroupBytes, shifts += kCodedLineBytes) {
    reader.takeGroup([&](const Group& group, auto vector) LINNET_INLINE {
      std::byte* slice = slices + vector * kByteLanes;
      const auto codes = [&](auto word) LINNET_INLINE { return group.template word<word>(); };
      if constexpr (Group::kHasHalves) {
        const auto later = [&](auto word) LINNET_INLINE { return group.template word<word + 4>(); };
        storeSlice<kGroupWords / 2>(group.scales[0], Group::kMiddle, codes, slice);
        storeSlice<kGroupWords / 2>(group.scales[1], Group::kMiddle, later,
                                    slice + kGroupBytes / 2);
      } else if constexpr (planesOf(kBits) == 2) {
        const auto low = [&](auto word)
                             LINNET_INLINE { return hn::And(codes(word), eachByte(15)); };
        const auto high = [&](auto word) LINNET_INLINE {
          return hn::And(hn::ShiftRight<4>(codes(word)), eachByte(15));
        };
        storeSlice<kGroupWords>(group.scales[0], 0, low, slice);
        storeSlice<kGroupWords>(hn::Mul(group.scales[0], splat(16)), 8, high,
                                slice + groups * kGroupBytes);
      } else {
        storeSlice<kGroupWords>(group.scales[0], Group::kMiddle, codes, slice);
      }
      if (storesShifts) {
        storeAs(group.shift, shifts + vector * kByteLanes);
      }
    });
  }
}

struct CodedTiles {
  const std::byte* slices;
  const std::byte* shifts;  ///< Null if there are none.
  int64_t groups;
  int planes;
  Prefetcher prefetcher;
};

template <int kRows, typename Body>
HWY_INLINE void forEachResult(const Body& body) {
  unroll<kRows>([&](auto row) LINNET_INLINE {
    unroll<kCodedVectors>([&](auto vector) LINNET_INLINE { body(row, vector); });
  });
}

HWY_INLINE Ints lineOfSlice(const std::byte* slice, int64_t line, int64_t vector) {
  return loadAs<Ints>(slice + line * kCodedLineBytes + vector * kByteLanes);
}

/// The exact sums of a slice. `bytes` are those of the first row.
template <int kRows, int kWords>
HWY_INLINE void sumSlice(const uint8_t* bytes, int64_t rowBytes, const std::byte* slice,
                         Ints (&partial)[kRows][kCodedVectors]) {
  forEachResult<kRows>([&](auto row, auto vector) LINNET_INLINE {
    partial[row][vector] = kUnsignedLeft ? lineOfSlice(slice, kStartLine, vector) : hn::Zero(kInts);
  });
#if defined(LINNET_SQUARE_SUMS)
  // Meanwhile, the two sums of a pair of rows each hold two columns of both.
  unroll<kWords / 2>([&](auto pair) LINNET_INLINE {
    forEachResult<kRows>([&](auto row, auto vector) LINNET_INLINE {
      const uint8_t* upper = bytes + row / 2 * 2 * rowBytes + 8 * pair;
      const uint8x16_t rows = vcombine_u8(vld1_u8(upper), vld1_u8(upper + rowBytes));
      const Ints weights = lineOfSlice(slice, kFirstWordLine + 2 * pair + row % 2, vector);
      partial[row][vector] = Ints(vmmlaq_s32(partial[row][vector].raw, vreinterpretq_s8_u8(rows),
                                             vreinterpretq_s8_s32(weights.raw)));
    });
  });
  forEachResult<kRows / 2>([&](auto pair, auto vector) LINNET_INLINE {
    const Ints first = partial[2 * pair][vector];
    const Ints second = partial[2 * pair + 1][vector];
    partial[2 * pair][vector] = hn::ConcatLowerLower(kInts, second, first);
    partial[2 * pair + 1][vector] = hn::ConcatUpperUpper(kInts, second, first);
  });
#else
  unroll<kWords>([&](auto word) LINNET_INLINE {
    constexpr int kWord = decltype(word)::value;
    const Ints weights[] = {lineOfSlice(slice, kFirstWordLine + kWord, 0),
                            lineOfSlice(slice, kFirstWordLine + kWord, 1)};
    forEachResult<kRows>([&](auto row, auto vector) LINNET_INLINE {
      const RowWords words(bytes + row * rowBytes + int64_t{kWord} / 4 * 16);
      partial[row][vector] =
          words.addProducts<kWord % 4, true>(partial[row][vector], weights[vector]);
    });
  });
#endif
}

template <int kRows, int kWords>
void multiplyCodedTile(CodedTiles& tiles, const std::byte* rows, int64_t rowBytes, float* output) {
  const auto* const first = reinterpret_cast<const RoundedGroup*>(rows);
  const RoundedGroup* const end = first + tiles.groups;
  const auto inRow = [rowBytes](const RoundedGroup* group, int64_t row) LINNET_INLINE {
    return reinterpret_cast<const RoundedGroup*>(reinterpret_cast<const std::byte*>(group) +
                                                 row * rowBytes);
  };
  Vector sums[kRows][kCodedVectors];
  forEachResult<kRows>([&](auto row, auto vector) LINNET_INLINE { sums[row][vector] = zero(); });
  Prefetcher prefetcher = tiles.prefetcher;
  const std::byte* slice = tiles.slices;
  for (int plane = kShortPartials ? tiles.planes : 1; plane > 0; --plane) {
    for (const RoundedGroup* group = first; group < end; ++group) {
      prefetcher.advance();
      prefetcher.advance();
#pragma GCC unroll 1
      for (int step = 0; step < kGroupLength; step += 4 * kWords) {
        Ints partial[kRows][kCodedVectors];
        sumSlice<kRows, kWords>(group->bytes + step, rowBytes, slice, partial);
        forEachResult<kRows>([&](auto row, auto vector) LINNET_INLINE {
          const Vector sum = toFloats(totalOfPartial(partial[row][vector]));
          const Vector scale = hn::Mul(hn::BitCast(kFloats, lineOfSlice(slice, kScaleLine, vector)),
                                       splat(inRow(group, row)->scale));
          sums[row][vector] = hn::MulAdd(sum, scale, sums[row][vector]);
        });
        slice += (kFirstWordLine + kWords) * kCodedLineBytes;
      }
    }
  }
  tiles.prefetcher = prefetcher;
  if (const std::byte* shifts = tiles.shifts; kWords == kGroupWords && shifts != nullptr) {
    for (const RoundedGroup* group = first; group < end; ++group, shifts += kCodedLineBytes) {
      forEachResult<kRows>([&](auto row, auto vector) LINNET_INLINE {
        sums[row][vector] = hn::MulAdd(hn::BitCast(kFloats, lineOfSlice(shifts, 0, vector)),
                                       splat(inRow(group, row)->sum), sums[row][vector]);
      });
    }
  }
  forEachResult<kRows>([&](auto row, auto vector) LINNET_INLINE {
    store(sums[row][vector], output + (row * kCodedVectors + vector) * kLanes);
  });
}

void multiplyExpandedPanel(const Product& product) {
  const BlockCoding coding = product.shape->coding;
  withCodeBits(coding, [&](auto bits) LINNET_INLINE { expandCodedPanel<bits>(product); });
  const int64_t groups = product.shape->depth / kGroupLength;
  CodedTiles tiles{
      .slices = product.workspace,
      .shifts = hasShifts(coding) ? product.workspace + shiftsOffset(coding.bits, groups) : nullptr,
      .groups = groups,
      .planes = planesOf(coding.bits),
      .prefetcher = {product, product.rows / kTallCodedTile * 2 * groups}};
  const bool hasHalves = coding.bits == 6;
  const auto tall = hasHalves ? multiplyCodedTile<kTallCodedTile, kGroupWords / 2>
                              : multiplyCodedTile<kTallCodedTile, kGroupWords>;
  const auto low = hasHalves ? multiplyCodedTile<kLowCodedTile, kGroupWords / 2>
                             : multiplyCodedTile<kLowCodedTile, kGroupWords>;

  constexpr int64_t kSumRows = 12;
  float sums[kSumRows][kCodedWidth];
  RowWalk<std::byte> walk(product.left);
  Epilogue epilogue = product.epilogue;
  for (int64_t first = 0; first < product.rows; first += kSumRows) {
    const int64_t rows = HWY_MIN(product.rows - first, kSumRows);
    epilogue.moveWithin(product.epilogue, first, 0);
    prefetchResults(epilogue, rows);
    for (int64_t row = 0, height = 0; row < rows; row += height) {
      height = rows - row >= kTallCodedTile ? kTallCodedTile : HWY_MIN(rows - row, kLowCodedTile);
      // A lone last row fills its tile by itself.
      (height == kTallCodedTile ? tall : low)(tiles, walk.next(height),
                                              height > 1 ? product.left.rowStride : 0, sums[row]);
    }
    finishFloatSums(sums[0], kCodedWidth, rows, product.columns, epilogue);
  }
}

}  // namespace

extern constinit const ProductKernel kCodedGemm = [] {
  ProductKernel kernel = kCodedKernel<kRowOffset>;
  kernel.name = "blocks by int8";
  kernel.cost = kShortPartials ? 0.5 : 0.3;
  kernel.tileRows = kTallCodedTile;
  // Siblings share it, so it is for the widest of the codings.
  kernel.workspaceBytes = [](const ProductShape& shape, int64_t /*steps*/) {
    const int64_t groups = shape.depth / kGroupLength;
    return HWY_MAX(shiftsOffset(6, groups), shiftsOffset(8, groups)) + groups * kCodedLineBytes;
  };
  // On Zen 5, expanding takes about 2% of the time of so many rows. With 64, prompts were slower by
  // rows than by panels.
  kernel.rowsPerExpansion = 128;
  kernel.multiply = multiplyExpandedPanel;
  return kernel;
}();

#else

extern constinit const ProductKernel kCodedGemm{};

#endif

}  // namespace linnet::kernels::LINNET_BUILD
