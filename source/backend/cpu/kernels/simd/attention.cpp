#include "backend/cpu/kernels/attention.h"

#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Rows are short, so several are taken at once to hide the latency of each one's reductions.
constexpr int kRowsAtOnce = 4;

/// Calls `body(first, count)` for groups that cover the rows, with a compile-time count.
template <typename Body>
HWY_INLINE void forEachRowGroup(int64_t rows, const Body& body) {
  int64_t row = 0;
  for (; row + kRowsAtOnce <= rows; row += kRowsAtOnce) {
    body(row, std::integral_constant<int, kRowsAtOnce>());
  }
  for (; row < rows; ++row) {
    body(row, std::integral_constant<int, 1>());
  }
}

/// Finds the maxima. It applies the scale only if there is a bias to add, and leaves minus infinity
/// after each row, so that the next pass has only whole vectors.
template <int kRows, bool kBiased>
HWY_INLINE void findScoreMaxima(const ScoreBlock& block, int64_t first) {
  const Vector lowest = splat(-kInfinity);
  const Vector scale = splat(block.scale);
  Vector maxima[kRows];
  unroll<kRows>([&](auto row) LINNET_INLINE { maxima[row] = lowest; });
  forEachVector(block.keys, [&](auto place) LINNET_INLINE {
    unroll<kRows>([&](auto row) LINNET_INLINE {
      float* scores = block.scores + (first + row) * block.scoreStride + place.index;
      Vector score = load(scores);
      if constexpr (kBiased) {
        score = hn::MulAdd(score, scale, place.read(block.bias + (first + row) * block.biasStride));
      }
      score = place.padded(score, lowest);
      if constexpr (kBiased || std::is_same_v<decltype(place), PartialVector>) {
        store(score, scores);
      }
      maxima[row] = hn::Max(maxima[row], score);
    });
  });
  unroll<kRows>([&](auto row) LINNET_INLINE {
    float maximum = hn::GetLane(hn::MaxOfLanes(kFloats, maxima[row]));
    // A row that is hidden so far must get weights of 0, and not of infinity less infinity.
    const float floor = block.corrections != nullptr ? block.maxima[first + row] : -__FLT_MAX__;
    maximum = maximum > floor ? maximum : floor;
    if (block.corrections != nullptr) {
      block.corrections[first + row] = floor - maximum;
    }
    block.maxima[first + row] = maximum;
  });
}

template <int kRows>
HWY_INLINE void exponentiateScores(const ScoreBlock& block, int64_t first, Vector slope) {
  Vector maxima[kRows];
  Vector sums[kRows];
  unroll<kRows>([&](auto row) LINNET_INLINE {
    maxima[row] = splat(block.maxima[first + row]);
    sums[row] = zero();
  });
  for (int64_t key = 0; key < block.keys; key += kLanes) {
    unroll<kRows>([&](auto row) LINNET_INLINE {
      float* scores = block.scores + (first + row) * block.scoreStride + key;
      const Vector weight = exp2Bounded(hn::Mul(hn::Sub(load(scores), maxima[row]), slope));
      store(weight, scores);
      sums[row] = hn::Add(sums[row], weight);
    });
  }
  unroll<kRows>([&](auto row) LINNET_INLINE {
    const float sum = hn::GetLane(hn::SumOfLanes(kFloats, sums[row]));
    float& total = block.sums[first + row];
    total = block.corrections != nullptr ? total * block.corrections[first + row] + sum : sum;
  });
}

void weighScores(const ScoreBlock& given) {
  const ScoreBlock block = given;  // A copy cannot alias the scores, so it stays in registers.
  forEachRowGroup(block.rows, [&](int64_t first, auto count) LINNET_INLINE {
    if (block.bias != nullptr) {
      findScoreMaxima<count, true>(block, first);
    } else {
      findScoreMaxima<count, false>(block, first);
    }
  });
  const Vector slope = splat(block.bias != nullptr ? kLog2OfE : kLog2OfE * block.scale);
  if (block.corrections != nullptr) {
    forEachVector(block.rows, [&](auto place) LINNET_INLINE {
      place.write(exp2Bounded(hn::Mul(place.read(block.corrections), slope)), block.corrections);
    });
  }
  forEachRowGroup(block.rows, [&](int64_t first, auto count) LINNET_INLINE {
    exponentiateScores<count>(block, first, slope);
  });
}

void scaleRows(float* rows, int64_t stride, int64_t count, int64_t length, const float* factors) {
  for (int64_t index = 0; index < count; ++index) {
    float* row = rows + index * stride;
    const Vector factor = splat(factors[index]);
    forEachVector(length, [&](auto place) LINNET_INLINE {
      place.write(hn::Mul(place.read(row), factor), row);
    });
  }
}

void dotRows(const float* rows, int64_t stride, int64_t count, int64_t length, const float* vector,
             float* products) {
  forEachRowGroup(count, [&](int64_t first, auto group) LINNET_INLINE {
    constexpr int kRows = decltype(group)::value;
    Vector sums[kRows];
    unroll<kRows>([&](auto row) LINNET_INLINE { sums[row] = zero(); });
    forEachVector(length, [&](auto place) LINNET_INLINE {
      const Vector factor = place.read(vector);
      unroll<kRows>([&](auto row) LINNET_INLINE {
        sums[row] = hn::MulAdd(place.read(rows + (first + row) * stride), factor, sums[row]);
      });
    });
    unroll<kRows>([&](auto row) LINNET_INLINE {
      products[first + row] = hn::GetLane(hn::SumOfLanes(kFloats, sums[row]));
    });
  });
}

}  // namespace

extern constinit const AttentionKernels kAttention{
    .weighScores = weighScores,
    .scaleRows = scaleRows,
    .dotRows = dotRows,
};

}  // namespace linnet::kernels::LINNET_BUILD
