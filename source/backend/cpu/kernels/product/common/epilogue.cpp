#include "backend/cpu/kernels/product/epilogue.h"

#include "backend/cpu/kernels/simd/bytes.h"
#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// `columnsAt(place)(row)` gives a vector of sums as floats.
template <typename ColumnsAt>
HWY_INLINE void storeAsFloats(int64_t rows, int64_t columns, const Epilogue& shared,
                              const ColumnsAt& columnsAt) {
  // A copy, so that the compiler knows that no store changes it.
  const Epilogue epilogue = shared;
  forEachVector(columns, [&](auto place) LINNET_INLINE {
    const auto sumAt = columnsAt(place);
    const Vector bias = epilogue.bias != nullptr ? place.read(floatsAt(epilogue.bias)) : zero();
    for (int64_t row = 0; row < rows; ++row) {
      Vector value = hn::Add(sumAt(row), bias);
      if (epilogue.addend != nullptr) {
        value = hn::Add(value, place.read(floatsAt(epilogue.addend) + row * epilogue.addendStride));
      }
      place.write(value, static_cast<float*>(epilogue.output) + row * epilogue.outputStride);
    }
  });
  if (epilogue.activation.kind != Activation::Kind::kNone) {
    activateRows(shared, 0, rows, columns);
  }
}

/// For up to kByteLanes columns, which take kVectors vectors.
template <int kVectors, bool kAddend>
void requantizeColumns(SumRows sums, int64_t rows, int64_t column, int64_t count,
                       const Epilogue& epilogue) {
  const auto lanesOf = [count](int vector) LINNET_INLINE {
    return vector + 1 < kVectors ? kLanes : count - int64_t{vector} * kLanes;
  };
  Vector factors[kVectors];
  unroll<kVectors>([&](auto vector) LINNET_INLINE {
    factors[vector] = loadFirst(epilogue.scales + column + vector * kLanes, lanesOf(vector));
  });
  const Requantization& given = *epilogue.requantization;
  const Narrower narrower(kAddend ? given.sumRange : given.range);
  const Vector least = splat(static_cast<float>(given.range.low - given.range.zeroPoint));
  const Vector most = splat(static_cast<float>(given.range.high - given.range.zeroPoint));
  const Vector resultFactor = splat(given.resultFactor);
  const Vector addendFactor = splat(given.addendFactor);
  const Ints addendZeroPoint = hn::Set(kInts, given.addendZeroPoint);
  const auto* addend = static_cast<const uint8_t*>(epilogue.addend);
  const int64_t addendStride = epilogue.addendStride;
  uint8_t* output = static_cast<uint8_t*>(epilogue.output) + column;
  const int64_t outputStride = epilogue.outputStride;
  const auto stepsAt = [&](int64_t row, int vector, int64_t lanes) LINNET_INLINE {
    const int64_t first = column + vector * int64_t{kLanes};
    const Vector steps =
        hn::Mul(toFloats(loadAs<Ints>(sums.data + row * sums.stride + first)), factors[vector]);
    if constexpr (kAddend) {
      const Vector result = hn::Round(hn::Min(hn::Max(steps, least), most));
      const Ints term = widenBytes(addend + row * addendStride + first, lanes) - addendZeroPoint;
      return hn::Add(hn::Mul(result, resultFactor), hn::Mul(toFloats(term), addendFactor));
    }
    return steps;
  };

  // Narrow rows of whole vectors share one vector of bytes.
  constexpr int kRows = kQuarters / kVectors;
  constexpr int64_t kRowBytes = int64_t{kVectors} * kLanes;
  int64_t row = 0;
  for (; count == kRowBytes && row + kRows <= rows; row += kRows) {
    Vector steps[kRows * kVectors];
    unroll<kRows * kVectors>([&](auto index) LINNET_INLINE {
      steps[index] = stepsAt(row + index / kVectors, index % kVectors, kLanes);
    });
    uint8_t bytes[kByteLanes];
    storeAs(narrower.inOrder(steps), bytes);
    unroll<kRows>([&](auto part) LINNET_INLINE {
      __builtin_memcpy(output + (row + part) * outputStride, bytes + part * kRowBytes, kRowBytes);
    });
  }
  for (; row < rows; ++row) {
    Vector steps[kVectors];
    unroll<kVectors>([&](auto vector)
                         LINNET_INLINE { steps[vector] = stepsAt(row, vector, lanesOf(vector)); });
    storeFirstBytes(narrower.inOrder(steps), output + row * outputStride, count);
  }
}

void storeAsBytes(SumRows sums, int64_t rows, int64_t columns, const Epilogue& epilogue) {
  static constexpr decltype(&requantizeColumns<1, false>) kKinds[kQuarters][2] = {
      {requantizeColumns<1, false>, requantizeColumns<1, true>},
      {requantizeColumns<2, false>, requantizeColumns<2, true>},
      {requantizeColumns<3, false>, requantizeColumns<3, true>},
      {requantizeColumns<4, false>, requantizeColumns<4, true>}};
  for (int64_t column = 0; column < columns; column += kByteLanes) {
    const int64_t count = HWY_MIN(columns - column, kByteLanes);
    kKinds[(count - 1) / kLanes][epilogue.addend != nullptr ? 1 : 0](sums, rows, column, count,
                                                                     epilogue);
  }
}

void storeAsIntegers(SumRows sums, int64_t rows, int64_t columns, const Epilogue& epilogue) {
  auto* output = static_cast<float*>(epilogue.output);
  const int64_t stride = epilogue.outputStride;
  forEachVector(columns, [&](auto place) LINNET_INLINE {
    for (int64_t row = 0; row < rows; ++row) {
      place.write(loadAs<Vector>(sums.data + row * sums.stride + place.index),
                  output + row * stride);
    }
  });
}

}  // namespace

void activateBlock(float* block, int64_t rowStride, int64_t rows, int64_t columns,
                   const Activation& activation) {
  if (rowStride == columns) {
    columns *= rows;
    rows = 1;
  }
  // Blocks are often only a few vectors wide, so the inner loop takes the longer side.
  const int64_t vectors = columns / kLanes;
  const bool byColumns = rows > vectors;
  const int64_t lines = byColumns ? vectors : rows;
  const int64_t length = byColumns ? rows : vectors;
  const int64_t lineStep = byColumns ? kLanes : rowStride;
  const int64_t step = byColumns ? rowStride : kLanes;
  const int64_t rest = columns - vectors * kLanes;
  withActivation(activation, [=](const auto& activate) LINNET_INLINE {
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t index = 0; index < length; ++index) {
        float* values = block + line * lineStep + index * step;
        store(activate(load(values)), values);
      }
    }
    for (int64_t row = 0; kLanes > 1 && rest > 0 && row < rows; ++row) {
      float* values = block + row * rowStride + vectors * kLanes;
      storeFirst(activate(loadFirst(values, rest)), values, rest);
    }
  });
}

void finishFloatSums(const float* sums, int64_t stride, int64_t rows, int64_t columns,
                     const Epilogue& epilogue) {
  storeAsFloats(rows, columns, epilogue, [=](auto place) LINNET_INLINE {
    return [=](int64_t row) LINNET_INLINE { return load(sums + row * stride + place.index); };
  });
}

void finishIntegerSums(SumRows sums, int64_t rows, int64_t columns, const Epilogue& epilogue) {
  if (epilogue.type == DataType::kUInt8) {
    storeAsBytes(sums, rows, columns, epilogue);
  } else if (epilogue.type == DataType::kInt32) {
    storeAsIntegers(sums, rows, columns, epilogue);
  } else {
    storeAsFloats(rows, columns, epilogue, [&](auto place) LINNET_INLINE {
      const Vector scale = hn::Mul(place.read(epilogue.scales), splat(epilogue.inputScale));
      return [=](int64_t row) LINNET_INLINE {
        return hn::Mul(toFloats(loadAs<Ints>(sums.data + row * sums.stride + place.index)), scale);
      };
    });
  }
}

}  // namespace linnet::kernels::LINNET_BUILD
