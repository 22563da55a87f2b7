/// Products that widen 16-bit weights as they load them.
#include "backend/cpu/kernels/half_gemm.h"

#include "backend/cpu/kernels/simd/gemm_tiles.h"
#include "backend/cpu/kernels/simd/half_pack.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

// Each gives one vector of the first or the second step of a pair.

struct Fp16Steps {
  template <int kVectors>
  HWY_INLINE static Vector widen(const float* pair, int step, int vector) {
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    const auto* source = reinterpret_cast<const hwy::float16_t*>(pair);
    const auto narrow = hn::LoadU(halves, source + (step * kVectors + vector) * kLanes);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 || HWY_TARGET == HWY_NEON
    return hn::PromoteTo(kFloats, narrow);
#else
    // Highway's emulation takes several times as long, and makes infinities finite.
    const hn::Rebind<uint16_t, FloatTag> codes;
    const hn::RebindToSigned<FloatTag> integers;
    const auto high = hn::ShiftLeft<16>(hn::PromoteTo(integers, hn::BitCast(codes, narrow)));
    const Words bits =
        hn::And(hn::BitCast(kWords, hn::ShiftRight<3>(high)), hn::Set(kWords, 0x8FFFE000));
    // Scaled weights are at most 16, so only the codes of infinity and NaN pass the float range.
    return hn::Mul(hn::Mul(hn::Mul(hn::BitCast(kFloats, bits), splat(0x1p112F)), splat(0x1p112F)),
                   splat(0x1p-112F));
#endif
  }
};

struct Bf16Pairs {
  template <int kVectors>
  HWY_INLINE static Vector widen(const float* pair, int step, int vector) {
    const Words words = hn::BitCast(kWords, load(pair + vector * kLanes));
    return hn::BitCast(kFloats, step == 0 ? hn::ShiftLeft<16>(words)
                                          : hn::And(words, hn::Set(kWords, 0xFFFF0000)));
  }
};

template <typename Format>
struct WideningTiles {
  static constexpr int kStepsAtOnce = 2;

  static constexpr int rowsFor(int vectors) { return plainTileRows(vectors); }

  template <int kRows, int kVectors>
  static void multiply(const Product& product, const GemmTile& tile) {
    TileSums<kRows, kVectors> sums(product, tile);
    sums.prefetchEnds();
    sums.forEach([&](Vector& sum, auto, auto) LINNET_INLINE { sum = zero(); });
    const GemmInput& input = product.input;
    const float* weights = product.weights;
    uintptr_t prefetch = tile.prefetch;
    for (int64_t run = 0; run < input.runCount; ++run) {
      const int64_t begin = input.runOffsets != nullptr ? input.runOffsets[run] : 0;
      const int64_t end = begin + input.runLength;
      for (int64_t step = begin; step < end; step += 2) {
        unroll<2>([&](auto half) LINNET_INLINE {
          Vector factors[kVectors];
          unroll<kVectors>([&](auto vector) LINNET_INLINE {
            factors[vector] = Format::template widen<kVectors>(weights, half, vector);
          });
          sums.addStep(step + half, factors);
          stopHoisting();
        });
        weights += kVectors * kLanes;
        prefetchToLevel2(prefetch);
        prefetch += tile.prefetchStep;
      }
    }
    sums.scaleAndFinish();
  }
};

template <typename Format>
void multiplyWidened(const Product& product, int64_t weightStride, Prefetch prefetch) {
  static constexpr GemmTileTable kTiles = listTiles<WideningTiles<Format>>();
  multiplyInTiles(kTiles, product, weightStride, prefetch);
}

void widenFp16Panel(const float* panel, int64_t depth, int64_t width, float* target,
                    const float* columnScales) {
  for (int vector = 0; vector < depth * width / kLanes; ++vector) {
    const int64_t index = int64_t{vector} * kLanes;
    store(hn::Mul(Fp16Steps::widen<1>(panel, 0, vector), load(columnScales + index % width)),
          target + index);
  }
}

}  // namespace

extern constinit const WideningGemmKernels kWideningGemm{
    .fp16 = {.name = "gemm of fp16 weights",
             .narrowPanel = narrowToFp16Steps,
             .narrowRows = nullptr,
             .multiply = multiplyWidened<Fp16Steps>},
    .bf16 = {.name = "gemm of bf16 weights",
             .narrowPanel = narrowToBf16Pairs,
             .narrowRows = nullptr,
             .multiply = multiplyWidened<Bf16Pairs>},
    .widenFp16Panel = widenFp16Panel,
};

}  // namespace linnet::kernels::LINNET_TIER
