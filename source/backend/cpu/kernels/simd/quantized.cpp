#include "backend/cpu/kernels/quantized.h"

#include "backend/cpu/kernels/simd/bytes.h"
#include "backend/cpu/kernels/simd/float_block.h"
#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_TIER {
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

/// Reads the real numbers that bytes stand for.
class TermReader {
 public:
  HWY_INLINE TermReader(int32_t zeroPoint, float factor)
      : zeroPoint_(hn::Set(kInts, zeroPoint)), factor_(splat(factor)) {}

  HWY_INLINE Vector operator()(Ints bytes) const {
    return hn::Mul(toFloats(hn::Sub(bytes, zeroPoint_)), factor_);
  }

 private:
  Ints zeroPoint_;
  Vector factor_;
};

void dequantizeRow(const uint8_t* input, int64_t count, float scale, int32_t zeroPoint,
                   float* output) {
  const TermReader read(zeroPoint, scale);
  forEachVector(count, [&](auto place) LINNET_INLINE {
    const bool whole = std::is_same_v<decltype(place), WholeVector>;
    place.write(read(widenBytes(input + place.index, whole ? kLanes : count - place.index)),
                output);
  });
}

FloatRange rangeOfRow(const float* input, int64_t count) {
  const auto read = [&](auto place) LINNET_INLINE { return place.read(input); };
  const auto lesser = [](Vector least, Vector value) LINNET_INLINE {
    return hn::IfThenElse(hn::Lt(value, least), value, least);
  };
  const auto greater = [](Vector most, Vector value) LINNET_INLINE {
    return hn::IfThenElse(hn::Gt(value, most), value, most);
  };
  return {hn::GetLane(hn::MinOfLanes(kFloats, foldVectors(count, zero(), read, lesser))),
          hn::GetLane(hn::MaxOfLanes(kFloats, foldVectors(count, zero(), read, greater)))};
}

/// For up to kByteLanes columns, which take kVectors vectors.
template <int kVectors, bool kResidual>
void requantizeColumns(SumRows sums, const float* scales, const Residual& residual,
                       const ByteBlock& block, int64_t column) {
  const int64_t count = HWY_MIN(block.columns - column, kByteLanes);
  const auto lanesOf = [count](int vector) LINNET_INLINE {
    return vector + 1 < kVectors ? kLanes : count - int64_t{vector} * kLanes;
  };
  Vector factors[kVectors];
  unroll<kVectors>([&](auto vector) LINNET_INLINE {
    factors[vector] = loadFirst(scales + column + vector * kLanes, lanesOf(vector));
  });
  const Narrower narrower(kResidual ? residual.range : block.range);
  const TermReader read(residual.addend.zeroPoint, residual.addend.factor);
  const Vector least = splat(static_cast<float>(block.range.low - block.range.zeroPoint));
  const Vector most = splat(static_cast<float>(block.range.high - block.range.zeroPoint));
  const Vector resultFactor = splat(residual.resultFactor);
  const uint8_t* addend = residual.addend.data;
  const int64_t addendStride = residual.addend.rowStride;
  const ByteBlock target = block;
  const auto stepsAt = [&](int64_t row, int vector, int64_t lanes) LINNET_INLINE {
    const int64_t first = column + vector * int64_t{kLanes};
    const Vector steps =
        hn::Mul(toFloats(loadAs<Ints>(sums.data + row * sums.stride + first)), factors[vector]);
    if constexpr (kResidual) {
      const Vector result = hn::Round(hn::Min(hn::Max(steps, least), most));
      return hn::Add(hn::Mul(result, resultFactor),
                     read(widenBytes(addend + row * addendStride + first, lanes)));
    }
    return steps;
  };

  // Narrow rows of whole vectors share one vector of bytes.
  constexpr int kRows = kQuarters / kVectors;
  constexpr int64_t kRowBytes = int64_t{kVectors} * kLanes;
  int64_t row = 0;
  for (; count == kRowBytes && row + kRows <= target.rows; row += kRows) {
    Vector steps[kRows * kVectors];
    unroll<kRows * kVectors>([&](auto index) LINNET_INLINE {
      steps[index] = stepsAt(row + index / kVectors, index % kVectors, kLanes);
    });
    uint8_t bytes[kByteLanes];
    storeAs(narrower.inOrder(steps), bytes);
    unroll<kRows>([&](auto part) LINNET_INLINE {
      __builtin_memcpy(target.output + (row + part) * target.outputStride + column,
                       bytes + part * kRowBytes, kRowBytes);
    });
  }
  for (; row < target.rows; ++row) {
    Vector steps[kVectors];
    unroll<kVectors>([&](auto vector)
                         LINNET_INLINE { steps[vector] = stepsAt(row, vector, lanesOf(vector)); });
    storeFirstBytes(narrower.inOrder(steps), target.output + row * target.outputStride + column,
                    count);
  }
}

void requantizeBlock(SumRows sums, const float* scales, const Residual* residual,
                     const ByteBlock& block) {
  static constexpr decltype(&requantizeColumns<1, false>) kKinds[kQuarters][2] = {
      {requantizeColumns<1, false>, requantizeColumns<1, true>},
      {requantizeColumns<2, false>, requantizeColumns<2, true>},
      {requantizeColumns<3, false>, requantizeColumns<3, true>},
      {requantizeColumns<4, false>, requantizeColumns<4, true>}};
  static constexpr Residual kNoResidual;
  for (int64_t column = 0; column < block.columns; column += kByteLanes) {
    const int64_t vectors = HWY_MIN((block.columns - column - 1) / kLanes + 1, kQuarters);
    kKinds[vectors - 1][residual != nullptr ? 1 : 0](
        sums, scales, residual != nullptr ? *residual : kNoResidual, block, column);
  }
}

void scaleToFloats(SumRows sums, const FloatBlock& block) {
  writeFloatBlock(block, [&](auto place) LINNET_INLINE {
    const Vector scale = hn::Mul(place.read(block.scales), splat(block.factor));
    return [=](int64_t row) LINNET_INLINE {
      return hn::Mul(toFloats(loadAs<Ints>(sums.data + row * sums.stride + place.index)), scale);
    };
  });
}

void subtractProducts(SumRows sums, const int32_t* rowFactors, int64_t rows,
                      const int32_t* columnFactors, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const Ints factors = loadFirstInts(columnFactors + column, HWY_MIN(columns - column, kLanes));
    for (int64_t row = 0; row < rows; ++row) {
      int32_t* place = sums.data + row * sums.stride + column;
      storeAs(hn::Sub(loadAs<Ints>(place), hn::Mul(factors, hn::Set(kInts, rowFactors[row]))),
              place);
    }
  }
}

template <bool kMultiplies>
void combineTerms(const ByteTerm& left, const ByteTerm& right, const ByteBlock& block) {
  const Narrower narrower(block.range);
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto readerOf = [row](const ByteTerm& term) LINNET_INLINE {
      return [read = TermReader(term.zeroPoint, term.factor), repeats = term.repeats,
              data = term.data + row * term.rowStride](int64_t index, int64_t lanes) LINNET_INLINE {
        return read(repeats ? hn::Set(kInts, *data) : widenBytes(data + index, lanes));
      };
    };
    const auto readLeft = readerOf(left);
    const auto readRight = readerOf(right);
    narrowRow(block.columns, narrower, block.output + row * block.outputStride,
              [&](int64_t index, int64_t lanes) LINNET_INLINE {
                const Vector first = readLeft(index, lanes);
                const Vector second = readRight(index, lanes);
                return kMultiplies ? hn::Mul(first, second) : hn::Add(first, second);
              });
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
        const int64_t offset = column * row.channels + channel;
        for (int64_t line = 0; line < row.kernelHeight; ++line) {
          most = largerBytes(most, loadFirstBytes(row.inputRows[line] + offset, count));
        }
      }
      storeFirstBytes(most, row.output + x * row.channels + channel, count);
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

int32_t sumByteRow(const uint8_t* input, int64_t count) {
  Ints total = hn::Zero(kInts);
  for (int64_t index = 0; index < count; index += kLanes) {
    total = hn::Add(total, widenBytes(input + index, count - index));
  }
  return hn::GetLane(hn::SumOfLanes(kInts, total));
}

void copyByteRows(const uint8_t* source, int64_t sourceStride, int64_t count, int64_t length,
                  uint8_t* target, int64_t targetStride) {
  if (length < kByteLanes) {
    for (int64_t row = 0; row < count; ++row) {
      copyFewBytes(source + row * sourceStride, length, target + row * targetStride);
    }
    return;
  }
  const int64_t last = length - kByteLanes;
  for (int64_t row = 0; row < count; ++row) {
    const uint8_t* from = source + row * sourceStride;
    uint8_t* to = target + row * targetStride;
    for (int64_t index = 0; index < last; index += kByteLanes) {
      storeAs(loadAs<Bytes>(from + index), to + index);
    }
    storeAs(loadAs<Bytes>(from + last), to + last);
  }
}

}  // namespace

extern constinit const QuantizedKernels kQuantized{
    .quantize = quantizeRow,
    .quantizePlanes = quantizePlanes,
    .dequantize = dequantizeRow,
    .range = rangeOfRow,
    .requantize = requantizeBlock,
    .scaleToFloats = scaleToFloats,
    .subtractProducts = subtractProducts,
    .add = combineTerms<false>,
    .multiply = combineTerms<true>,
    .lookUp = lookUpBytes,
    .maxRow = maxOfByteWindows,
    .sumPixels = sumBytePixels,
    .sumBytes = sumByteRow,
    .copyRows = copyByteRows,
};

}  // namespace linnet::kernels::LINNET_TIER
