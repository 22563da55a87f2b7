#include "backend/cpu/kernels/simd/block_strips.h"
#include "backend/cpu/kernels/simd/dot_product.h"

namespace linnet::kernels::LINNET_TIER {

#if defined(LINNET_X86) || (HWY_TARGET == HWY_NEON && defined(__ARM_FEATURE_DOTPROD))

namespace {

/// What is added to the rounded input, since x86 multiplies unsigned by signed bytes.
constexpr uint8_t kRoundedOffset = HWY_TARGET == HWY_NEON ? 0 : 128;

/// Adds to the partial sums of a run the products of four steps. On x86, `left` is unsigned.
HWY_INLINE Ints addRunProducts(Ints partial, Ints left, Ints right) {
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

HWY_INLINE Ints totalOfRun(Ints partial) {
#if HWY_TARGET == HWY_NEON || defined(LINNET_HAS_VNNI)
  return partial;
#else
  return Ints{LINNET_X86(madd_epi16)(partial.raw, LINNET_X86(set1_epi16)(1))};
#endif
}

constexpr int kRunLength = RoundedRows::kRunLength;
constexpr int kRunSteps = kRunLength / 4;
constexpr int kPanelStrips = IntegerBlockKernels::kPanelStrips;
constexpr int kRoundedTileRows = kRegisters == 32 ? 6 : 3;

// For each run, a panel has these lines, each with a vector for every strip: the weights of each
// step, the partial sums that cancel the offset, and the scales.
constexpr int kInitialLine = kRunSteps;
constexpr int kScaleLine = kRunSteps + 1;
constexpr int64_t kPanelLineBytes = int64_t{kPanelStrips} * kByteLanes;
constexpr int64_t kPanelRunBytes = (kScaleLine + 1) * kPanelLineBytes;

void roundRows(const float* input, const RoundedRows& sharedOutput) {
  constexpr int kVectors = kRunLength / kLanes;
  constexpr int kAtOnce = HWY_MIN(kVectors, kQuarters);
  const RoundedRows output = sharedOutput;
  const Narrower narrower({.zeroPoint = 128, .low = 1});
  for (int64_t run = 0; run < output.rows * output.runsPerRow; ++run, input += kRunLength) {
    // Compared as integers, so that NaN wins and reaches the result through the scale.
    Ints most = hn::Zero(kInts);
    unroll<kVectors>([&](auto vector) LINNET_INLINE {
      most = hn::Max(most, hn::BitCast(kInts, hn::Abs(load(input + vector * kLanes))));
    });
    const float largest = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, most)));
    output.scales[run] = largest * (1.0F / INT8_MAX);
    const Vector factor = splat(INT8_MAX / largest);
    unroll<kVectors / kAtOnce>([&](auto part) LINNET_INLINE {
      constexpr int kFirst = decltype(part)::value * kAtOnce * kLanes;
      Vector steps[kAtOnce];
      unroll<kAtOnce>([&](auto vector) LINNET_INLINE {
        steps[vector] = hn::Mul(load(input + kFirst + vector * kLanes), factor);
      });
      storeFirstBytes(hn::Xor(narrower.inOrder(steps), splatBytes(128 - kRoundedOffset)),
                      output.bytes + run * kRunLength + kFirst, int64_t{kAtOnce} * kLanes);
    });
  }
}

void unpackStrip(const BlockStrip& strip, int64_t place, std::byte* panel) {
  const int64_t runsPerBlock = strip.blockSize / kRunLength;
  const Ints offsets = hn::BitCast(kInts, splatBytes(kRoundedOffset));
  std::byte* target = panel + place * kByteLanes;
  StripReader reader(strip);
  for (int64_t block = strip.blocks; block > 0; --block) {
    const Vector scales = reader.scales();
    const Bytes zeroPoints =
        hn::BitCast(kBytes, hn::Mul(reader.zeroPoints(), hn::Set(kInts, 0x01010101)));
    for (int64_t run = 0; run < runsPerBlock; ++run, target += kPanelRunBytes) {
      Bytes negatedSum = splatBytes(0);
      unroll<kRunSteps / 2>([&](auto pair) LINNET_INLINE {
        const Ints words = reader.words();
        const Ints halves[] = {words, hn::ShiftRight<4>(words)};
        unroll<2>([&](auto half) LINNET_INLINE {
          const Bytes weights =
              hn::Sub(hn::And(hn::BitCast(kBytes, halves[half]), splatBytes(0x0F)), zeroPoints);
          storeAs(weights, target + (2 * pair + half) * kPanelLineBytes);
          negatedSum = hn::Sub(negatedSum, weights);
        });
      });
      storeAs(addRunProducts(hn::Zero(kInts), offsets, hn::BitCast(kInts, negatedSum)),
              target + kInitialLine * kPanelLineBytes);
      storeAs(scales, target + kScaleLine * kPanelLineBytes);
    }
  }
}

template <int kRows>
void multiplyRoundedTile(const RoundedRows& input, int64_t firstRow, const std::byte* panel,
                         float* output) {
  const int64_t runs = input.runsPerRow;
  const uint8_t* bytes = input.bytes + firstRow * runs * kRunLength;
  const float* scales = input.scales + firstRow * runs;
  const auto forEachSum = [](const auto& body) LINNET_INLINE {
    unroll<kRows>([&](auto row) LINNET_INLINE {
      unroll<kPanelStrips>([&](auto strip) LINNET_INLINE { body(row, strip); });
    });
  };
  const auto lineAt = [&](int line, int strip) LINNET_INLINE {
    return loadAs<Ints>(panel + line * kPanelLineBytes + int64_t{strip} * kByteLanes);
  };
  Vector sums[kRows][kPanelStrips];
  forEachSum([&](auto row, auto strip) LINNET_INLINE { sums[row][strip] = zero(); });
  for (int64_t run = 0; run < runs; ++run, bytes += kRunLength, panel += kPanelRunBytes) {
    Ints partial[kRows][kPanelStrips];
    forEachSum([&](auto row, auto strip)
                   LINNET_INLINE { partial[row][strip] = lineAt(kInitialLine, strip); });
    unroll<kRunSteps>([&](auto step) LINNET_INLINE {
      forEachSum([&](auto row, auto strip) LINNET_INLINE {
        int32_t word = 0;
        __builtin_memcpy(&word, bytes + row * runs * kRunLength + step * 4, sizeof(word));
        partial[row][strip] =
            addRunProducts(partial[row][strip], hn::Set(kInts, word), lineAt(step, strip));
      });
    });
    forEachSum([&](auto row, auto strip) LINNET_INLINE {
      const Vector scale =
          hn::Mul(hn::BitCast(kFloats, lineAt(kScaleLine, strip)), splat(scales[row * runs + run]));
      sums[row][strip] =
          hn::MulAdd(toFloats(totalOfRun(partial[row][strip])), scale, sums[row][strip]);
    });
  }
  forEachSum([&](auto row, auto strip) LINNET_INLINE {
    store(sums[row][strip], output + ((firstRow + row) * kPanelStrips + strip) * kLanes);
  });
}

void multiplyRoundedRows(const RoundedRows& input, const std::byte* panel, float* sums) {
  int64_t row = 0;
  for (; row + kRoundedTileRows <= input.rows; row += kRoundedTileRows) {
    multiplyRoundedTile<kRoundedTileRows>(input, row, panel, sums);
  }
  for (; row + 2 <= input.rows; row += 2) {
    multiplyRoundedTile<2>(input, row, panel, sums);
  }
  if (row < input.rows) {
    multiplyRoundedTile<1>(input, row, panel, sums);
  }
}

/// GCC would otherwise regroup integer additions, and spill their terms.
HWY_INLINE void keepOrder([[maybe_unused]] Ints& sum) {
#if defined(LINNET_X86)
  asm volatile("" : "+v"(sum.raw));
#endif
}

using StripReaders = StripReader[kPanelStrips];

/// The exact sums of a run's integers by the next weights of each strip, zero points included.
HWY_INLINE void multiplySlicedRun(const SlicedRun& run, StripReaders& readers,
                                  Ints (&sums)[kPanelStrips]) {
  const Ints mask = hn::Set(kInts, 0x0F0F0F0F);
  Ints partial[kPanelStrips][SlicedRun::kDigits];
  unroll<kPanelStrips * SlicedRun::kDigits>([&](auto index) LINNET_INLINE {
    partial[index % kPanelStrips][index / kPanelStrips] = hn::Zero(kInts);
  });
  unroll<kRunSteps / 2>([&](auto pair) LINNET_INLINE {
    const Ints words[] = {readers[0].words(), readers[1].words()};
    unroll<2>([&](auto half) LINNET_INLINE {
      const Ints weights[] = {hn::And(hn::ShiftRight<4 * decltype(half)::value>(words[0]), mask),
                              hn::And(hn::ShiftRight<4 * decltype(half)::value>(words[1]), mask)};
      unroll<SlicedRun::kDigits>([&](auto digit) LINNET_INLINE {
        const Ints input = splatWord(run.digits[digit] + (2 * pair + half) * 4);
        unroll<kPanelStrips>([&](auto strip) LINNET_INLINE {
          Ints& sum = partial[strip][digit];
          sum = addRunProducts(sum, weights[strip], input);
          keepOrder(sum);
        });
      });
    });
  });
  unroll<kPanelStrips>([&](auto strip) LINNET_INLINE {
    const auto& [low, middle, high] = partial[strip];
    const Ints upper = hn::Add(hn::ShiftLeft<8>(totalOfRun(high)), totalOfRun(middle));
    sums[strip] = hn::Add(hn::ShiftLeft<8>(upper), totalOfRun(low));
  });
}

void multiplySlicedRow(const BlockStrip& first, const BlockStrip& second, const SlicedRun* input,
                       float* output) {
  const int64_t runsPerBlock = first.blockSize / kRunLength;
  StripReaders readers = {StripReader(first), StripReader(second)};
  Vector totals[] = {zero(), zero()};
  for (int64_t block = first.blocks; block > 0; --block) {
    const Vector scales[] = {readers[0].scales(), readers[1].scales()};
    const Ints zeroPoints[] = {readers[0].zeroPoints(), readers[1].zeroPoints()};
    for (const SlicedRun* end = input + runsPerBlock; input < end; ++input) {
      Ints sums[kPanelStrips];
      multiplySlicedRun(*input, readers, sums);
      unroll<kPanelStrips>([&](auto strip) LINNET_INLINE {
        const Ints sum = hn::Sub(sums[strip], hn::Mul(zeroPoints[strip], splatWord(&input->sum)));
        totals[strip] =
            hn::MulAdd(hn::Mul(toFloats(sum), splat(input->scale)), scales[strip], totals[strip]);
      });
    }
  }
  store(totals[0], output);
  store(totals[1], output + kLanes);
}

}  // namespace

extern constinit const IntegerBlockKernels kIntegerBlocks{
    .panelRunBytes = kPanelRunBytes,
    .round = roundRows,
    .unpack = unpackStrip,
    .multiply = multiplyRoundedRows,
    .multiplySliced = multiplySlicedRow,
};

#else

extern constinit const IntegerBlockKernels kIntegerBlocks{};

#endif

}  // namespace linnet::kernels::LINNET_TIER
