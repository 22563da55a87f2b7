#include "backend/cpu/kernels/reduce.h"

#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Calls `body(identity, combine)` for the reduction.
template <typename Body>
HWY_INLINE void withReduction(Reduction reduction, const Body& body) {
  switch (reduction) {
    case Reduction::kSum:
      return body(zero(), [](Vector left, Vector right) { return hn::Add(left, right); });
    case Reduction::kProduct:
      return body(splat(1), [](Vector left, Vector right) { return hn::Mul(left, right); });
    case Reduction::kMinimum:
      return body(splat(kInfinity), [](Vector left, Vector right) { return smaller(left, right); });
    case Reduction::kMaximum:
      return body(splat(-kInfinity), [](Vector left, Vector right) { return larger(left, right); });
  }
}

template <typename Combine>
HWY_INLINE float combineLanes(Vector value, [[maybe_unused]] const Combine& combine) {
#if HWY_TARGET != HWY_SCALAR
  const hn::RebindToSigned<FloatTag> integers;
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    const auto partners = hn::Xor(hn::Iota(integers, 0), hn::Set(integers, distance));
    value = combine(value, hn::TableLookupLanes(value, hn::IndicesFromVec(kFloats, partners)));
  }
#endif
  return hn::GetLane(value);
}

void reduceRows(const float* input, float* output, int64_t rows, int64_t length,
                Reduction reduction) {
  withReduction(reduction, [&](Vector identity, const auto& combine) LINNET_INLINE {
    for (int64_t row = 0; row < rows; ++row) {
      const auto read = [&](auto place) LINNET_INLINE { return place.read(input + row * length); };
      output[row] = combineLanes(foldVectors(length, identity, read, combine), combine);
    }
  });
}

/// Sweeps a few rows at a time into the output, so that memory is read in order. Those rows are
/// combined among themselves first, which shortens both the chain and the rounding error.
void reduceColumns(const float* input, float* output, const Columns& shape, Reduction reduction) {
  constexpr int64_t kRows = 8;
  const int64_t length = shape.length;
  const int64_t stride = shape.stride;
  const int64_t columns = shape.columns;
  withReduction(reduction, [&](Vector identity, const auto& combine) LINNET_INLINE {
    for (int64_t first = 0; first < length; first += kRows) {
      const float* rows = input + first * stride;
      forEachVector(columns, [&](auto place) LINNET_INLINE {
        const auto pair = [&](int64_t row) LINNET_INLINE {
          return combine(place.read(rows + row * stride), place.read(rows + (row + 1) * stride));
        };
        Vector part = identity;
        if (first + kRows <= length) {
          part = combine(combine(pair(0), pair(2)), combine(pair(4), pair(6)));
        } else {
          for (int64_t row = 0; row < length - first; ++row) {
            part = combine(part, place.read(rows + row * stride));
          }
        }
        place.write(first == 0 ? part : combine(place.read(output), part), output);
      });
    }
  });
}

/// Without AVX-512, exp2Bounded gives no denormals, and a model may take the logarithm of a
/// probability that small. So softmax shifts its powers up, which the division by their sum undoes.
constexpr int kSoftmaxShift = kIsAvx512 ? 0 : 24;

/// In proportion to e^x for x <= 0, with a relative error under 3e-7 + 1e-7 |x|.
HWY_INLINE Vector softmaxPower(Vector x) {
  return exp2Bounded<kSoftmaxShift>(hn::Mul(x, splat(kLog2OfE)));
}

HWY_INLINE float logOfTotal(float total) {
  return __builtin_logf(total / (1 << kSoftmaxShift));
}

HWY_NOINLINE Vector logOfTotals(Vector value) {
  float lanes[kLanes];
  store(value, lanes);
  for (float& lane : lanes) {
    lane = logOfTotal(lane);
  }
  return load(lanes);
}

constexpr int64_t kStretch = 4096;

/// Calls `body(start, count)` for the stretches that a long row is taken in.
template <typename Body>
HWY_INLINE void forEachStretch(int64_t length, Progress progress, const Body& body) {
  for (int64_t start = 0; start < length; start += kStretch) {
    body(start, HWY_MIN(kStretch, length - start));
    if (length > kStretch && progress.report != nullptr) {
      progress.report(progress.listener, kStretch);
    }
  }
}

/// Stands for the progress of a row of at most one stretch, whose code then has no loop or call.
struct OneStretch {};

template <typename Body>
HWY_INLINE void forEachStretch(int64_t length, OneStretch /*progress*/, const Body& body) {
  body(0, length);
}

template <typename Reporter>
void softmaxColumns(const float* input, float* output, const Columns& shape, bool logarithmic,
                    Reporter progress) {
  const int64_t stride = shape.stride;
  const int64_t length = shape.length;
  const auto forEachRow = [&](const auto& body) LINNET_INLINE {
    forEachStretch(length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
      for (int64_t row = start; row < start + count; ++row) {
        body(row * stride);
      }
    });
  };
  forEachVector(shape.columns, [&](auto place) LINNET_INLINE {
    Vector peak = splat(-kInfinity);
    forEachRow([&](int64_t offset)
                   LINNET_INLINE { peak = atLeast(peak, place.read(input + offset)); });
    Vector total = zero();
    forEachStretch(length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
      Vector part = zero();
      for (int64_t row = start; row < start + count; ++row) {
        const Vector shifted = hn::Sub(place.read(input + row * stride), peak);
        const Vector power = softmaxPower(shifted);
        part = hn::Add(part, power);
        place.write(logarithmic ? shifted : power, output + row * stride);
      }
      total = hn::Add(total, part);
    });
    const Vector factor = logarithmic ? logOfTotals(total) : hn::Div(splat(1), total);
    forEachRow([&](int64_t offset) LINNET_INLINE {
      const Vector value = place.read(output + offset);
      place.write(logarithmic ? hn::Sub(value, factor) : hn::Mul(value, factor), output + offset);
    });
  });
}

/// Rows this short are turned into columns, so that every lane has work.
constexpr int64_t kLongestTurnedRow = kLanes > 1 ? 8 : 0;

void softmaxShortRows(const float* input, float* output, int64_t rows, int64_t length,
                      bool logarithmic) {
  constexpr int64_t kTileRows = 64;
  HWY_ALIGN float tile[(kLongestTurnedRow + 1) * kTileRows];
  for (int64_t first = 0; first < rows; first += kTileRows) {
    const int64_t count = HWY_MIN(kTileRows, rows - first);
    for (int64_t position = 0; position < length; ++position) {
      for (int64_t row = 0; row < count; ++row) {
        tile[position * kTileRows + row] = input[(first + row) * length + position];
      }
    }
    softmaxColumns(tile, tile, {length, kTileRows, count}, logarithmic, OneStretch());
    for (int64_t position = 0; position < length; ++position) {
      for (int64_t row = 0; row < count; ++row) {
        output[(first + row) * length + position] = tile[position * kTileRows + row];
      }
    }
  }
}

/// The largest value of a row in every lane. A NaN may be missed: it spoils the sum anyway.
HWY_INLINE Vector peakOf(const float* row, int64_t length) {
  const auto read = [&](auto place) LINNET_INLINE { return place.read(row); };
  const auto keep = [](Vector left, Vector right) LINNET_INLINE { return atLeast(left, right); };
  return hn::MaxOfLanes(kFloats, foldVectors(length, splat(-kInfinity), read, keep));
}

/// Writes each value less the peak, or the exponential of that. Returns the sum of the
/// exponentials.
HWY_INLINE float exponentiate(const float* input, float* output, int64_t length, Vector peak,
                              bool logarithmic) {
  return hn::GetLane(sumOver(length, [&](auto place) LINNET_INLINE {
    const Vector shifted = hn::Sub(place.read(input), peak);
    const Vector power = softmaxPower(shifted);
    place.write(logarithmic ? shifted : power, output);
    return power;
  }));
}

HWY_INLINE void finishSoftmax(float* row, int64_t length, float sum, bool logarithmic) {
  const Vector factor = splat(logarithmic ? logOfTotal(sum) : 1 / sum);
  forEachVector(length, [&](auto place) LINNET_INLINE {
    const Vector value = place.read(row);
    place.write(logarithmic ? hn::Sub(value, factor) : hn::Mul(value, factor), row);
  });
}

template <bool kLogarithmic>
void softmaxRows(const float* input, float* output, int64_t rows, int64_t length) {
  if (length <= kLongestTurnedRow) {
    softmaxShortRows(input, output, rows, length, kLogarithmic);
    return;
  }
  for (int64_t row = 0; row < rows; ++row, input += length, output += length) {
    const float sum = exponentiate(input, output, length, peakOf(input, length), kLogarithmic);
    finishSoftmax(output, length, sum, kLogarithmic);
  }
}

void softmaxLongRow(const float* input, float* output, int64_t length, bool logarithmic,
                    Progress progress) {
  Vector peak = splat(-kInfinity);
  forEachStretch(length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
    peak = atLeast(peak, peakOf(input + start, count));
  });
  double sum = 0;
  forEachStretch(length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
    sum += exponentiate(input + start, output + start, count, peak, logarithmic);
  });
  forEachStretch(length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
    finishSoftmax(output + start, count, static_cast<float>(sum), logarithmic);
  });
}

/// The mean of `term(place, start)` over a row, where places count from `start`. Stretches are
/// summed in floats and their sums in a double, so that a whole image loses no more than a short
/// row.
template <typename Reporter, typename Term>
HWY_INLINE float meanOver(int64_t length, Reporter progress, const Term& term) {
  double total = 0;
  forEachStretch(length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
    const auto shifted = [&](auto place) LINNET_INLINE { return term(place, start); };
    total += hn::GetLane(sumOver(count, shifted));
  });
  return static_cast<float>(total / static_cast<double>(length));
}

/// The variance is taken about the mean in a pass of its own, since E[x^2] - E[x]^2 cancels.
template <typename Reporter>
HWY_NOINLINE NormStatistics<float> normalizeInStretches(const NormRow<float>& arguments,
                                                        Reporter progress) {
  const NormRow<float> row = arguments;
  const float* values = row.input;
  float mean = 0;
  if (row.residual != nullptr) {
    mean = meanOver(row.length, progress, [&](auto place, int64_t start) LINNET_INLINE {
      const Vector sum = hn::Add(place.read(row.input + start), place.read(row.residual + start));
      place.write(sum, row.sum + start);
      return sum;
    });
    values = row.sum;
  } else if (row.centered) {
    mean = meanOver(row.length, progress, [&](auto place, int64_t start) LINNET_INLINE {
      return place.read(values + start);
    });
  }
  const Vector center = splat(row.centered ? mean : 0);
  const float variance =
      meanOver(row.length, progress, [&](auto place, int64_t start) LINNET_INLINE {
        const Vector deviation = hn::Sub(place.read(values + start), center);
        return hn::Mul(deviation, deviation);
      });
  const float inverse = 1 / __builtin_sqrtf(variance + row.epsilon);

  if (row.channelLength == 1) {
    forEachStretch(row.length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
      forEachVector(count, [&](auto place) LINNET_INLINE {
        const Vector standard =
            hn::Mul(hn::Sub(place.read(values + start), center), splat(inverse));
        const Vector scale = row.scale != nullptr ? place.read(row.scale + start) : splat(1);
        const Vector bias = row.bias != nullptr ? place.read(row.bias + start) : zero();
        place.write(hn::MulAdd(standard, scale, bias), row.output + start);
      });
    });
  } else {
    // A stretch may hold many channels, or a part of one.
    forEachStretch(row.length, progress, [&](int64_t start, int64_t count) LINNET_INLINE {
      const int64_t end = start + count;
      for (int64_t channel = start / row.channelLength; start < end; ++channel) {
        const int64_t next = HWY_MIN((channel + 1) * row.channelLength, end);
        const Vector scale = splat(row.scale != nullptr ? inverse * row.scale[channel] : inverse);
        const Vector bias = splat(row.bias != nullptr ? row.bias[channel] : 0);
        forEachVector(next - start, [&](auto place) LINNET_INLINE {
          const Vector deviation = hn::Sub(place.read(values + start), center);
          place.write(hn::MulAdd(deviation, scale, bias), row.output + start);
        });
        start = next;
      }
    });
  }
  return {hn::GetLane(center), inverse};
}

NormStatistics<float> normalizeRow(const NormRow<float>& row) {
  return row.length <= kStretch ? normalizeInStretches(row, OneStretch())
                                : normalizeInStretches(row, row.progress);
}

}  // namespace

extern constinit const ReduceKernels kReduce{
    .softmax = softmaxRows<false>,
    .logSoftmax = softmaxRows<true>,
    .softmaxColumns = softmaxColumns<Progress>,
    .softmaxLongRow = softmaxLongRow,
    .reduceRows = reduceRows,
    .reduceColumns = reduceColumns,
    .normalize = normalizeRow,
};

}  // namespace linnet::kernels::LINNET_BUILD
