#include "backend/cpu/kernels/quantized.h"

#include "backend/cpu/kernels/simd/byte_runs.h"
#include "backend/cpu/kernels/simd/bytes.h"
#include "backend/cpu/kernels/simd/float_block.h"
#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

/// Writes `count` bytes. `stepsAt(index, lanes)` gives the steps of that many from `index`.
template <typename StepsAt>
HWY_INLINE void narrowRun(int64_t count, const Narrower& narrower, uint8_t* output,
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

void quantizeRun(const float* input, int64_t count, float scale, int32_t zeroPoint,
                 uint8_t* output) {
  narrowRun(count, Narrower({.zeroPoint = zeroPoint}), output,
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

void dequantizeRun(const uint8_t* input, int64_t count, float scale, int32_t zeroPoint,
                   float* output) {
  const TermReader read(zeroPoint, scale);
  forEachVector(count, [&](auto place) LINNET_INLINE {
    const bool whole = std::is_same_v<decltype(place), WholeVector>;
    place.write(read(widenBytes(input + place.index, whole ? kLanes : count - place.index)),
                output);
  });
}

FloatRange rangeOfRun(const float* input, int64_t count) {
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
    narrowRun(block.columns, narrower, block.output + row * block.outputStride,
              [&](int64_t index, int64_t lanes) LINNET_INLINE {
                const Vector first = readLeft(index, lanes);
                const Vector second = readRight(index, lanes);
                return kMultiplies ? hn::Mul(first, second) : hn::Add(first, second);
              });
  }
}

}  // namespace

extern constinit const QuantizedKernels kQuantized{
    .quantize = quantizeRun,
    .quantizePlanes = quantizePlanes,
    .dequantize = dequantizeRun,
    .range = rangeOfRun,
    .requantize = requantizeBlock,
    .scaleToFloats = scaleToFloats,
    .subtractProducts = subtractProducts,
    .add = combineTerms<false>,
    .multiply = combineTerms<true>,
    .lookUp = lookUpBytes,
    .maxRow = maxOfByteWindows,
    .sumPixels = sumBytePixels,
    .sumBytes = sumByteRun,
    .copyRuns = copyByteRuns,
};

}  // namespace linnet::kernels::LINNET_TIER
