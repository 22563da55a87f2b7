/// Scales the operands of a paired product to one size, and sums their corrections.
#include "backend/cpu/kernels/simd/gemm_tiles.h"
#include "backend/cpu/kernels/simd/paired_gemm.h"

#if LINNET_PAIRS_PRODUCTS

namespace linnet::kernels::LINNET_TIER {
namespace {

constexpr hn::RebindToUnsigned<FloatTag> kBits;

/// The power of two nearest to a magnitude. Zero stays zero, so that its results are exactly zero.
HWY_INLINE Vector scaleNear(Vector magnitude) {
  const Vector bounded = hn::Max(hn::Min(magnitude, splat(0x1p126F)), splat(0x1p-126F));
  const auto rounded = hn::Add(hn::BitCast(kBits, bounded), hn::Set(kBits, 0x00400000));
  const Vector scale = hn::BitCast(kFloats, hn::And(rounded, hn::Set(kBits, 0x7F800000)));
  return hn::IfThenZeroElse(hn::Eq(magnitude, zero()), scale);
}

/// Exact for a power of two of either sign, and finite for zero.
HWY_INLINE Vector inverseOfScale(Vector scale) {
  return hn::BitCast(kFloats, hn::Sub(hn::Set(kBits, 0x7F000000), hn::BitCast(kBits, scale)));
}

/// Copies one row, times the scales of its depth. Returns its magnitudes summed by lane.
HWY_INLINE Vector gatherScaled(const RowsToPrepare& job, const float* source, float* target) {
  const GemmInput& input = job.input;
  const float* scales = job.depthScales;
  store(zero(), target + job.termsAt - kLanes);
  store(zero(), target + job.termsAt);
  Vector magnitudes = zero();
  for (int64_t run = 0; run < input.runCount; ++run) {
    const float* values = source + (input.runOffsets != nullptr ? input.runOffsets[run] : 0);
    int64_t step = 0;
    for (; step + kLanes <= input.runLength; step += kLanes) {
      const Vector scaled = hn::Mul(load(values + step), load(scales + step));
      magnitudes = hn::Add(magnitudes, hn::Abs(scaled));
      store(scaled, target + step);
    }
    if (const int64_t rest = input.runLength - step; rest > 0) {
      const Vector scaled = hn::Mul(loadFirst(values + step, rest), loadFirst(scales + step, rest));
      magnitudes = hn::Add(magnitudes, hn::Abs(scaled));
      store(scaled, target + step);
    }
    scales += input.runLength;
    target += input.runLength;
  }
  return magnitudes;
}

/// The lanes that begin a pair, in each of the vectors after which the pattern repeats.
constexpr int kPhases = 3;
constexpr __mmask16 kStartsInThrees[kPhases] = {0x9249, 0x4924, 0x2492};
constexpr __mmask16 kStartsInFours[kPhases] = {0x1111, 0x1111, 0x1111};
static_assert(kLanes == 16);

HWY_INLINE void normalizeRow(float* row, int64_t termsAt, const __mmask16* pairStarts,
                             Vector scale) {
  const Vector inverse = inverseOfScale(scale);
  Vector pairs[kPhases] = {zero(), zero(), zero()};
  Vector values = hn::Mul(load(row), inverse);
  for (int64_t step = 0; step < termsAt;) {
    unroll<kPhases>([&](auto phase) LINNET_INLINE {
      if (step < termsAt) {
        const Vector following = hn::Mul(load(row + step + kLanes), inverse);
        const __m512 partners = _mm512_castsi512_ps(
            _mm512_maskz_alignr_epi32(pairStarts[phase], _mm512_castps_si512(following.raw),
                                      _mm512_castps_si512(values.raw), 1));
        pairs[phase] = hn::NegMulAdd(values, Vector{partners}, pairs[phase]);
        store(values, row + step);
        values = following;
        step += kLanes;
      }
    });
  }
  const Vector correction = hn::SumOfLanes(kFloats, hn::Add(hn::Add(pairs[0], pairs[1]), pairs[2]));
  row[termsAt] = hn::GetLane(scale);
  row[termsAt + 1] = hn::GetLane(correction) * hn::GetLane(scale);
}

}  // namespace

void measurePanel(const PairedPanel& panel, float* depthSums) {
  const Vector share = splat(1 / static_cast<float>(panel.depth));
  for (int64_t column = 0; column < panel.width; column += kLanes) {
    Vector magnitudes = zero();
    for (int64_t step = 0; step < panel.depth; ++step) {
      magnitudes = hn::Add(magnitudes, hn::Abs(load(panel.weights + step * panel.width + column)));
    }
    store(scaleNear(hn::Mul(magnitudes, share)), panel.columnScales + column);
  }
  // Only an infinite weight passes the limit, and it must not spoil the other columns.
  const Vector limit = splat(2 * static_cast<float>(panel.depth));
  for (int64_t step = 0; step < panel.depth; ++step) {
    Vector magnitudes = zero();
    for (int64_t column = 0; column < panel.width; column += kLanes) {
      float* weights = panel.weights + step * panel.width + column;
      const Vector scaled =
          hn::Mul(load(weights), inverseOfScale(load(panel.columnScales + column)));
      magnitudes = hn::Add(magnitudes, hn::Min(hn::Abs(scaled), limit));
      store(scaled, weights);
    }
    depthSums[step] += hn::GetLane(hn::SumOfLanes(kFloats, magnitudes));
  }
}

void chooseDepthScales(float* depthSums, int64_t depth, int64_t columns) {
  uint32_t signs = 1;
  for (int64_t step = 0; step < depth; ++step) {
    const float scale =
        hn::GetLane(scaleNear(splat(depthSums[step] / static_cast<float>(columns))));
    signs = signs * 1664525 + 1013904223;  // Any sequence without a short period would do.
    depthSums[step] = signs >> 31 != 0 ? -scale : scale;
  }
}

void balancePanel(const PairedPanel& panel, const float* depthScales) {
  for (int64_t column = 0; column < panel.width; column += kLanes) {
    Vector correction = zero();
    for (int64_t step = 0; step < panel.depth; step += panel.steps) {
      float* first = panel.weights + step * panel.width + column;
      for (int index = 0; index < panel.steps; ++index) {
        float* weights = first + index * panel.width;
        store(hn::Mul(load(weights), inverseOfScale(splat(depthScales[step + index]))), weights);
      }
      correction = hn::NegMulAdd(load(first), load(first + panel.width), correction);
    }
    store(correction, panel.columnCorrections + column);
  }
}

void balanceRows(const RowsToPrepare& rows) {
  const RowsToPrepare job = rows;
  const Vector share = splat(1 / static_cast<float>(job.input.runCount * job.input.runLength));
  const int64_t stride = job.termsAt + kLanes;
  const __mmask16* pairStarts = job.pairedSteps == 3 ? kStartsInThrees : kStartsInFours;
  RowWalk sources(job.input);
  // A row is normalised while the next is gathered, which hides the wait for its scale.
  Vector scale = zero();
  for (int64_t row = 0; row <= job.rows; ++row) {
    const Vector previous = scale;
    if (row < job.rows) {
      const Vector magnitudes = gatherScaled(job, sources.next(), job.target + row * stride);
      scale = scaleNear(hn::Mul(hn::SumOfLanes(kFloats, magnitudes), share));
    }
    if (row > 0) {
      normalizeRow(job.target + (row - 1) * stride, job.termsAt, pairStarts, previous);
    }
  }
}

}  // namespace linnet::kernels::LINNET_TIER

#endif
