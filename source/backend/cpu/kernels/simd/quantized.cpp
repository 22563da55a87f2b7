#include "backend/cpu/kernels/quantized.h"

#include "backend/cpu/kernels/product/epilogue.h"
#include "backend/cpu/kernels/simd/bytes.h"
#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Writes `count` bytes. `stepsAt(index, lanes)` gives the steps of that many from `index`.
template <typename StepsAt>
HWY_INLINE void narrowRow(int64_t count, const Narrower& narrower, uint8_t* output,
                          const StepsAt& stepsAt) {
  int64_t index = 0;
  for (; index + kByteLanes <= count; index += kByteLanes) {
    Vector steps[kQuarters];
    unroll<kQuarters>([&](auto quarter) LINNET_INLINE {
      steps[quarter] = stepsAt(index + quarter * int64_t{kLanes}, kLanes);
    });
    storeAs(narrower.inOrder(steps), output + index);
  }
  for (; index < count; index += kLanes) {
    const int64_t lanes = HWY_MIN(count - index, kLanes);
    const Vector steps[] = {stepsAt(index, lanes)};
    storeFirstBytes(narrower.inOrder(steps), output + index, lanes);
  }
}

HWY_INLINE Vector stepsOf(const float* input, int64_t lanes, Vector scale) {
  const Vector steps = hn::Div(lanes == kLanes ? load(input) : loadFirst(input, lanes), scale);
  return hn::IfThenElseZero(hn::Eq(steps, steps), steps);
}

void quantizeRow(const float* input, int64_t count, float scale, int32_t zeroPoint,
                 uint8_t* output) {
  narrowRow(count, Narrower({.zeroPoint = zeroPoint}), output,
            [&](int64_t index, int64_t lanes)
                LINNET_INLINE { return stepsOf(input + index, lanes, splat(scale)); });
}

void quantizePlanes(const float* input, int64_t planes, int64_t planeStride, int64_t count,
                    float scale, int32_t zeroPoint, uint8_t* output) {
  constexpr int kPixelBytes = QuantizedKernels::kPixelBytes;
  const Vector least = splat(static_cast<float>(-zeroPoint));
  const Vector most = splat(static_cast<float>(UINT8_MAX - zeroPoint));
  for (int64_t index = 0; index < count; index += kLanes) {
    const int64_t lanes = HWY_MIN(count - index, kLanes);
    Ints pixels = hn::Zero(kInts);
    unroll<kPixelBytes>([&](auto plane) LINNET_INLINE {
      Ints bytes = hn::Set(kInts, zeroPoint);
      if (plane < planes) {
        const Vector steps = stepsOf(input + plane * planeStride + index, lanes, splat(scale));
        bytes = hn::Add(bytes, roundToInts(hn::Min(hn::Max(steps, least), most)));
      }
      pixels = hn::Or(pixels, hn::ShiftLeft<8 * decltype(plane)::value>(bytes));
    });
    storeFirstBytes(loadAs<Bytes>(&pixels.raw), output + index * kPixelBytes, lanes * kPixelBytes);
  }
}

void dequantizeRow(const uint8_t* input, int64_t count, float scale, int32_t zeroPoint,
                   float* output) {
  forEachVector(count, [&](auto place) LINNET_INLINE {
    const bool whole = std::is_same_v<decltype(place), WholeVector>;
    const Ints bytes = widenBytes(input + place.index, whole ? kLanes : count - place.index);
    place.write(hn::Mul(toFloats(hn::Sub(bytes, hn::Set(kInts, zeroPoint))), splat(scale)), output);
  });
}

FloatRange rangeOfRow(const float* input, int64_t count) {
  // Two pairs of bounds take turns, to hide the latency of a comparison.
  Vector lows[] = {zero(), zero()};
  Vector highs[] = {zero(), zero()};
  // Min and Max give their second operand if the first is a quiet NaN, as a sum is.
  const auto widen = [&](int pair, Vector value) LINNET_INLINE {
    value = hn::Add(value, zero());
    lows[pair] = hn::Min(value, lows[pair]);
    highs[pair] = hn::Max(value, highs[pair]);
  };
  int64_t index = 0;
  for (; index + int64_t{2} * kLanes <= count; index += int64_t{2} * kLanes) {
    widen(0, load(input + index));
    widen(1, load(input + index + kLanes));
  }
  forEachVector(count - index,
                [&](auto place) LINNET_INLINE { widen(0, place.read(input + index)); });
  return {hn::GetLane(hn::MinOfLanes(kFloats, hn::Min(lows[0], lows[1]))),
          hn::GetLane(hn::MaxOfLanes(kFloats, hn::Max(highs[0], highs[1])))};
}

/// The numbers that a term's bytes stand for, in the order that `packScattered` undoes.
HWY_INLINE void dequantizeScattered(Bytes bytes, const ByteTerm& term,
                                    Vector (&values)[kQuarters]) {
#if HWY_TARGET == HWY_SCALAR
  unroll<kQuarters>([&](auto quarter) LINNET_INLINE {
    values[quarter] = splat(static_cast<float>(bytes.raw[quarter] - term.zeroPoint) * term.factor);
  });
#else
  // Under the upper bits of 2^23, a byte is a float already.
  const hn::Repartition<uint16_t, ByteTag> words;
  const auto upperBits = hn::Set(words, 0x4B00);
  const Vector origin = splat(0x1p23F + static_cast<float>(term.zeroPoint));
  const Bytes halves[] = {hn::InterleaveLower(kBytes, bytes, splatBytes(0)),
                          hn::InterleaveUpper(kBytes, bytes, splatBytes(0))};
  unroll<kQuarters>([&](auto quarter) LINNET_INLINE {
    const auto half = hn::BitCast(words, halves[quarter / 2]);
    const auto raised = quarter % 2 == 0 ? hn::InterleaveLower(words, half, upperBits)
                                         : hn::InterleaveUpper(words, half, upperBits);
    values[quarter] = hn::Mul(hn::Sub(hn::BitCast(kFloats, raised), origin), splat(term.factor));
  });
#endif
}

template <bool kMultiplies>
void combineTerms(const ByteTerm& left, const ByteTerm& right, const ByteBlock& block) {
  const Narrower narrower(block.range);
  const int64_t columns = block.columns;
  for (int64_t row = 0; row < block.rows; ++row) {
    // An element that repeats is read from a vector of itself, so the loop needs no branch.
    const auto readerOf = [row](const ByteTerm& term, uint8_t* spread) LINNET_INLINE {
      const uint8_t* data = term.data + row * term.rowStride;
      if (term.repeats) {
        storeAs(splatBytes(*data), spread);
      }
      return [term, step = term.repeats ? 0 : 1, data = term.repeats ? spread : data](
                 int64_t index, int64_t count, Vector(&values)[kQuarters]) LINNET_INLINE {
        dequantizeScattered(loadFirstBytes(data + index * step, count), term, values);
      };
    };
    uint8_t spread[2][kByteLanes];
    const auto readLeft = readerOf(left, spread[0]);
    const auto readRight = readerOf(right, spread[1]);
    uint8_t* const output = block.output + row * block.outputStride;
    const auto combine = [&](int64_t index, int64_t count) LINNET_INLINE {
      Vector steps[kQuarters];
      Vector others[kQuarters];
      readLeft(index, count, steps);
      readRight(index, count, others);
      unroll<kQuarters>([&](auto at) LINNET_INLINE {
        steps[at] = kMultiplies ? hn::Mul(steps[at], others[at]) : hn::Add(steps[at], others[at]);
      });
      storeFirstBytes(narrower.scattered(steps), output + index, count);
    };
    int64_t index = 0;
    for (; index + kByteLanes <= columns; index += kByteLanes) {
      combine(index, kByteLanes);
    }
    if (index < columns) {
      combine(index, columns - index);
    }
  }
}

void lookUpBytes(const uint8_t* input, int64_t count, const uint8_t* table, uint8_t* output) {
  int64_t index = 0;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // A shuffle looks in 16 entries, and gives zero where the saturating sum sets the top bit.
  constexpr int kEntries = 16;
  for (; index + kByteLanes <= count; index += kByteLanes) {
    Bytes bytes = loadAs<Bytes>(input + index);
    Bytes found = splatBytes(0);
    unroll<256 / kEntries>([&](auto part) LINNET_INLINE {
      const Bytes places = hn::SaturatedAdd(bytes, splatBytes(0x80 - kEntries));
      found = hn::Or(
          found, hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, table + part * kEntries), places));
      bytes = hn::Sub(bytes, splatBytes(kEntries));
    });
    storeAs(found, output + index);
  }
#elif HWY_TARGET == HWY_NEON
  constexpr int kEntries = 64;
  uint8x16x4_t parts[256 / kEntries];
  unroll<256 / kEntries>([&](auto part)
                             LINNET_INLINE { parts[part] = vld1q_u8_x4(table + part * kEntries); });
  for (; index + kByteLanes <= count; index += kByteLanes) {
    const uint8x16_t bytes = vld1q_u8(input + index);
    uint8x16_t found = bytes;
    unroll<256 / kEntries>([&](auto part) LINNET_INLINE {
      found = vqtbx4q_u8(found, parts[part], vsubq_u8(bytes, vdupq_n_u8(part * kEntries)));
    });
    vst1q_u8(output + index, found);
  }
#endif
  for (; index < count; ++index) {
    output[index] = table[input[index]];
  }
}

void maxOfByteWindows(const ByteWindowRow& sharedRow) {
  // A copy, so that the compiler knows that no store changes it.
  const ByteWindowRow row = sharedRow;
  for (int64_t x = 0; x < row.outputWidth; ++x) {
    for (int64_t channel = 0; channel < row.channels; channel += kByteLanes) {
      const int64_t count = HWY_MIN(row.channels - channel, kByteLanes);
      Bytes most = splatBytes(row.padding);
      for (int64_t tap = 0; tap < row.kernelWidth; ++tap) {
        const int64_t column = x * row.stride - row.padBefore + tap * row.dilation;
        if (column < 0 || column >= row.inputWidth) {
          continue;
        }
        const int64_t offset = column * row.inputStride + channel;
        for (int64_t line = 0; line < row.kernelHeight; ++line) {
          most = largerBytes(most, loadFirstBytes(row.inputRows[line] + offset, count));
        }
      }
      storeFirstBytes(most, row.output + x * row.outputStride + channel, count);
    }
  }
}

void sumBytePixels(const uint8_t* input, int64_t pixels, int64_t stride, int64_t channels,
                   int32_t* sums) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = HWY_MIN(channels - channel, kLanes);
    Ints total = loadAs<Ints>(sums + channel);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      total = hn::Add(total, widenBytes(input + pixel * stride + channel, count));
    }
    storeAs(total, sums + channel);
  }
}

}  // namespace

extern constinit const QuantizedKernels kQuantized{
    .quantize = quantizeRow,
    .quantizePlanes = quantizePlanes,
    .dequantize = dequantizeRow,
    .range = rangeOfRow,
    .finishSums = finishIntegerSums,
    .add = combineTerms<false>,
    .multiply = combineTerms<true>,
    .lookUp = lookUpBytes,
    .maxRow = maxOfByteWindows,
    .sumPixels = sumBytePixels,
    .sum = [](const uint8_t* input, int64_t count) { return sumOfBytes(input, count); },
};

}  // namespace linnet::kernels::LINNET_BUILD
