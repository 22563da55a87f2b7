/// Products in 16-bit arithmetic. Only the tiers that have it compile this file, each for one type.
#include <cstring>

#include "backend/cpu/kernels/half_gemm.h"
#include "backend/cpu/kernels/simd/gemm_tiles.h"
#include "backend/cpu/kernels/simd/half_pack.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

// A Native type multiplies vectors whose lanes each hold two steps of depth.

#if defined(__AVX512BF16__) || defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)

struct Native {
  static constexpr const char* kName = "bf16 gemm";
  static constexpr auto kNarrowPanel = narrowToBf16Pairs;

  /// The sums are float32 all along.
  static constexpr bool kSumsHalves = false;

#if HWY_ARCH_X86
  HWY_INLINE static auto narrow(Vector values) {
    return _mm512_cvtneps_pbh(values.raw);
  }
  HWY_INLINE static Vector add(Vector sums, Vector inputs, Vector weights) {
    return Vector{_mm512_dpbf16_ps(sums.raw, __builtin_bit_cast(__m512bh, inputs.raw),
                                   __builtin_bit_cast(__m512bh, weights.raw))};
  }
#else
  HWY_INLINE static auto narrow(Vector values) {
    return vcvt_bf16_f32(values.raw);
  }
  HWY_INLINE static Vector add(Vector sums, Vector inputs, Vector weights) {
    return Vector(vbfdotq_f32(sums.raw, vreinterpretq_bf16_f32(inputs.raw),
                              vreinterpretq_bf16_f32(weights.raw)));
  }
#endif

  HWY_INLINE static Vector widen(Vector sums) {
    return sums;
  }
};

#else

struct Native {
  static constexpr const char* kName = "fp16 gemm";
  static constexpr auto kNarrowPanel = narrowToFp16Pairs;

  /// A lane sums its even and its odd steps apart, in half floats.
  static constexpr bool kSumsHalves = true;

  HWY_INLINE static auto narrow(Vector values) { return vcvt_f16_f32(values.raw); }
  HWY_INLINE static Vector add(Vector sums, Vector inputs, Vector weights) {
    // GCC 12 copies the sums around the intrinsic's casts.
    asm("fmla %0.8h, %1.8h, %2.8h" : "+w"(sums.raw) : "w"(inputs.raw), "w"(weights.raw));
    return sums;
  }
  HWY_INLINE static Vector widen(Vector sums) {
    const float16x8_t halves = vreinterpretq_f16_f32(sums.raw);
    return Vector(vpaddq_f32(vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)));
  }
};

#endif

HWY_INLINE Vector splatPair(const float& pair) {
#if HWY_ARCH_X86
  return splat(pair);
#else
  // GCC 12 would load and then duplicate, which takes a turn from the multipliers.
  Vector pairs;
  asm("ld1r {%0.4s}, %1" : "=w"(pairs.raw) : "Q"(pair));
  return pairs;
#endif
}

/// Calls `body(values, step)` for each vector of a row. Lanes past the end of a run are zero.
template <typename Body>
HWY_INLINE void forEachRowVector(const GemmInput& input, const float* row, const Body& body) {
  for (int64_t run = 0; run < input.runCount; ++run) {
    const float* source = row + (input.runOffsets != nullptr ? input.runOffsets[run] : 0);
    const int64_t first = run * input.runLength;
    int64_t step = 0;
    for (; step + kLanes <= input.runLength; step += kLanes) {
      body(load(source + step), first + step);
    }
    if (step < input.runLength) {
      body(loadFirst(source + step, input.runLength - step), first + step);
    }
  }
}

void narrowRows(const RowsToPrepare& rows) {
  const RowsToPrepare job = rows;
  RowWalk sources(job.input);
  for (int64_t row = 0; row < job.rows; ++row) {
    const float* source = sources.next();
    float* target = job.target + row * (job.scaleAt + kLanes);
    Vector scale = splat(1);
    if (Native::kSumsHalves) {
      Vector largest = zero();
      forEachRowVector(job.input, source, [&](Vector values, int64_t) LINNET_INLINE {
        largest = hn::Max(largest, hn::Abs(values));
      });
      scale = fp16ScaleFor(hn::MaxOfLanes(kFloats, largest));
    }
    const Vector inverse = hn::Div(splat(1), scale);
    // The last store may reach into the scale, which is written after it.
    forEachRowVector(job.input, source, [&](Vector values, int64_t step) LINNET_INLINE {
      const auto halves = Native::narrow(hn::Mul(values, inverse));
      std::memcpy(reinterpret_cast<uint16_t*>(target) + step, &halves, sizeof(halves));
    });
    target[job.scaleAt] = hn::GetLane(scale);
  }
}

struct NativeTiles {
  static constexpr int kStepsAtOnce = 1;

  /// Half sums join the float32 ones this often, before they could overflow or lose much.
  static constexpr int64_t kStepsInHalves = 64;

  static constexpr int rowsFor(int vectors) { return plainTileRows(vectors); }

  template <int kRows, int kVectors>
  static void multiply(const Product& product, const GemmTile& tile) {
    TileSums<kRows, kVectors> sums(product, tile);
    sums.prefetchEnds();
    float totals[kRows][kVectors][kLanes];
    const float* weights = product.weights;
    uintptr_t prefetch = tile.prefetch;
    const int64_t depth = product.input.runLength;
    int64_t step = 0;
    do {
      const bool first = step == 0;
      const int64_t end = Native::kSumsHalves ? HWY_MIN(step + kStepsInHalves, depth) : depth;
      sums.forEach([&](Vector& sum, auto, auto) LINNET_INLINE { sum = zero(); });
      for (; step < end; ++step) {
        Vector factors[kVectors];
        unroll<kVectors>([&](auto vector)
                             LINNET_INLINE { factors[vector] = load(weights + vector * kLanes); });
        unroll<kRows>([&](auto row) LINNET_INLINE {
          const Vector inputs = splatPair(tile.rows[row][step]);
          unroll<kVectors>([&](auto vector) LINNET_INLINE {
            sums.at(row, vector) = Native::add(sums.at(row, vector), inputs, factors[vector]);
          });
        });
        weights += kVectors * kLanes;
        prefetchToLevel2(prefetch);
        prefetch += tile.prefetchStep;
      }
      if (Native::kSumsHalves) {
        sums.forEach([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
          float* total = totals[row][vector];
          store(first ? Native::widen(sum) : hn::Add(Native::widen(sum), load(total)), total);
        });
      }
    } while (step < depth);

    if (Native::kSumsHalves) {
      const int64_t scaleAt = product.scales.rowScales - product.input.data;
      sums.forEach([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
        sum = hn::Mul(load(totals[row][vector]), splat(tile.rows[row][scaleAt]));
      });
    }
    sums.scaleAndFinish();
  }
};

constexpr GemmTileTable kNativeTiles = listTiles<NativeTiles>();

void multiplyNatively(const Product& product, int64_t weightStride, Prefetch prefetch) {
  multiplyInTiles(kNativeTiles, product, weightStride, prefetch);
}

}  // namespace

extern constinit const HalfGemmKernels kNativeHalfGemm{.name = Native::kName,
                                                       .narrowPanel = Native::kNarrowPanel,
                                                       .narrowRows = narrowRows,
                                                       .multiply = multiplyNatively};

}  // namespace linnet::kernels::LINNET_TIER
