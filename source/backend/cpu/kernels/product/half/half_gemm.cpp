/// Products in 16-bit arithmetic. Only builds that have it compile this file, each for one type.
#include <cstring>

#include "backend/cpu/kernels/product/half_weights.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

// A Native type multiplies vectors whose lanes each hold two steps of depth.

#if defined(__AVX512BF16__) || defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)

struct Native {
  static constexpr const char* kName = "bf16 gemm";
  static constexpr WeightFormat kFormat = WeightFormat::kBFloat16;
  static constexpr auto kPack = packBf16Pairs;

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
  static constexpr WeightFormat kFormat = WeightFormat::kFloat16;
  static constexpr auto kPack = packFp16Pairs;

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

/// Calls `body(values, step)` for each vector of a row. Lanes past the end of a segment are zero.
template <typename Body>
HWY_INLINE void forEachRowVector(const LeftMatrix& left, const float* row, const Body& body) {
  for (int64_t segment = 0; segment < left.segmentCount; ++segment) {
    const float* source = row + segmentOffset(left, segment);
    const int64_t first = segment * left.segmentLength;
    int64_t step = 0;
    for (; step + kLanes <= left.segmentLength; step += kLanes) {
      body(load(source + step), first + step);
    }
    if (step < left.segmentLength) {
      body(loadFirst(source + step, left.segmentLength - step), first + step);
    }
  }
}

/// A prepared row is its 16-bit values, padded to whole vectors, and a vector that begins with the
/// row's scale. This is where that lies, in floats.
HWY_INLINE int64_t rowScaleAt(const ProductShape& shape) {
  return wholeSteps((shape.depth + 1) / 2, kLanes);
}

int64_t narrowRowBytes(const ProductShape& shape) {
  return (rowScaleAt(shape) + kLanes) * int64_t{sizeof(float)};
}

void narrowRows(const LeftMatrix& shared, int64_t rows, const ProductShape& shape,
                std::byte* prepared) {
  // A copy, so that the compiler knows that no store changes it.
  const LeftMatrix left = shared;
  const int64_t scaleAt = rowScaleAt(shape);
  RowWalk<float> sources(left);
  for (int64_t row = 0; row < rows; ++row) {
    const float* source = sources.next();
    float* target = reinterpret_cast<float*>(prepared) + row * (scaleAt + kLanes);
    Vector scale = splat(1);
    if (Native::kSumsHalves) {
      Vector largest = zero();
      forEachRowVector(left, source, [&](Vector values, int64_t) LINNET_INLINE {
        largest = hn::Max(largest, hn::Abs(values));
      });
      scale = fp16ScaleFor(hn::MaxOfLanes(kFloats, largest));
    }
    const Vector inverse = hn::Div(splat(1), scale);
    // The last store may reach into the scale, which is written after it.
    forEachRowVector(left, source, [&](Vector values, int64_t step) LINNET_INLINE {
      const auto halves = Native::narrow(hn::Mul(values, inverse));
      std::memcpy(reinterpret_cast<uint16_t*>(target) + step, &halves, sizeof(halves));
    });
    target[scaleAt] = hn::GetLane(scale);
  }
}

struct NativeMicrokernels {
  static constexpr int kStepsAtOnce = 1;

  /// Half sums join the float32 ones this often, before they could overflow or lose much.
  static constexpr int64_t kStepsInHalves = 64;

  template <int kRows, int kVectors>
  static void multiply(const Product& product, const FloatTile& tile) {
    TileSums<kRows, kVectors> sums(product, tile);
    sums.prefetchEnds();
    float totals[kRows][kVectors][kLanes];
    const float* weights = tile.weights;
    Prefetcher prefetcher = tile.prefetcher;
    const int64_t depth = product.left.segmentLength;
    sums.forEach([&](Vector& sum, auto, auto) LINNET_INLINE { sum = zero(); });
    for (int64_t step = 0; step < depth;) {
      const bool first = step == 0;
      const int64_t end = Native::kSumsHalves ? HWY_MIN(step + kStepsInHalves, depth) : depth;
      // With a test before the first step, GCC 12 spills this loop's counters on Arm.
      do {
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
        prefetcher.advance();
      } while (++step < end);
      if (Native::kSumsHalves) {
        sums.forEach([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
          float* total = totals[row][vector];
          store(first ? Native::widen(sum) : hn::Add(Native::widen(sum), load(total)), total);
          sum = zero();
        });
      }
    }

    if (Native::kSumsHalves && depth > 0) {
      const int64_t scaleAt = rowScaleAt(*product.shape) - product.firstStep / 2;
      sums.forEach([&](Vector& sum, auto row, auto vector) LINNET_INLINE {
        sum = hn::Mul(load(totals[row][vector]), splat(tile.rows[row][scaleAt]));
      });
    }
    sums.scaleAndFinish();
  }
};

void multiplyNatively(const Product& product) {
  static constexpr FloatTileTable kTiles = listTiles<NativeMicrokernels>();
  // The microkernels take a pair of 16-bit values as one float.
  Product pairs = product;
  pairs.left.rowStride /= 2;
  pairs.left.segmentLength = (product.left.segmentLength + 1) / 2;
  multiplyInTiles(kTiles, pairs, halvesAt(product.weights, product.width, product.firstStep));
}

}  // namespace

extern constinit const ProductKernel kNativeHalfGemm{
    .name = Native::kName,
    .format = Native::kFormat,
    .suits = [](const ProductShape& shape) { return shape.mayRoundRows; },
    .lanes = kLanes,
    .tileRows = tileRowsFor(kPanelVectors),
    .panelWidth = kPanelWidth,
    .widestPanel = kWidestPanelVectors * kLanes,
    .packing = "pairs " LINNET_BUILD_NAME,
    .panelBytes = halfPanelBytes,
    .pack = Native::kPack,
    .elementBytes = sizeof(uint16_t),
    .preparedRowBytes = narrowRowBytes,
    .prepareRows = narrowRows,
    .splitsDepth = true,
    .multiply = multiplyNatively,
};

}  // namespace linnet::kernels::LINNET_BUILD
