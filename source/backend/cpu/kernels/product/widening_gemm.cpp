/// Multiplies by 16-bit weights in float32, widening each as it is loaded. That needs no special
/// instructions, and halves the memory that is read.
#include "backend/cpu/kernels/product/float_gemm.h"
#include "backend/cpu/kernels/product/half_weights.h"

namespace linnet::kernels::LINNET_BUILD {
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
    // Scaled weights are at most 2^15, so only the codes of infinity and NaN pass the float range.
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

/// A tile of every height would be a twentieth of the library. So the rows that do not fill a tall
/// one go in twos.
constexpr int kSpareRows = 2;

/// So few rows are as a rule a step of decoding, which waits on memory. They fetch this far ahead.
constexpr int64_t kStreamAhead = 8192;

template <typename Format>
struct WideningMicrokernels {
  static constexpr int kStepsAtOnce = 2;

  template <int kRows, int kVectors>
  static void multiply(const Product& product, const FloatTile& tile) {
    TileSums<kRows, kVectors> sums(product, tile);
    sums.prefetchEnds();
    sums.forEach([&](Vector& sum, auto, auto) LINNET_INLINE { sum = zero(); });
    const LeftMatrix& left = product.left;
    const float* weights = tile.weights;
    [[maybe_unused]] Prefetcher prefetcher = tile.prefetcher;
    for (int64_t segment = 0; segment < left.segmentCount; ++segment) {
      const int64_t begin = segmentOffset(left, segment);
      const int64_t end = begin + left.segmentLength;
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
        if constexpr (kRows <= kSpareRows) {
          unroll<(kVectors * kLanes + 15) / 16>([&](auto line) LINNET_INLINE {
            prefetchToLevel2(reinterpret_cast<uintptr_t>(weights) + kStreamAhead + 64 * line);
          });
        } else {
          prefetcher.advance();
        }
      }
    }
    sums.scaleAndFinish();
  }
};

void multiplyInTallTiles(const FloatTileTable& table, const Product& product) {
  const float* weights = halvesAt(product.weights, product.width, product.firstStep);
  const int64_t kind = (HWY_MAX(product.columns, 1) - 1) / kLanes;
  if (product.rows <= kSpareRows || product.rows % table.mostRows[kind] == 0) {
    multiplyInTiles(table, product, weights);
    return;
  }
  Product part = product;
  for (int64_t row = 0; row < product.rows; row += part.rows) {
    const int64_t left = product.rows - row;
    part.rows = left >= table.mostRows[kind] ? left - left % table.mostRows[kind]
                                             : HWY_MIN(left, kSpareRows);
    part.left.firstRow = product.left.firstRow + row;
    part.epilogue.moveWithin(product.epilogue, row, 0);
    multiplyInTiles(table, part, weights);
  }
}

template <typename Format>
void multiplyWidened(const Product& product) {
  static constexpr FloatTileTable kTiles = listTiles<WideningMicrokernels<Format>, kSpareRows>();
  multiplyInTallTiles(kTiles, product);
}

/// From an even step.
void unpackFp16Steps(const std::byte* panel, const ProductShape& /*shape*/, int64_t width,
                     int64_t firstStep, int64_t steps, float* target) {
  const float* halves = halvesAt(panel, width, firstStep);
  for (int vector = 0; vector < steps * width / kLanes; ++vector) {
    const int64_t index = int64_t{vector} * kLanes;
    store(hn::Mul(Fp16Steps::widen<1>(halves, 0, vector), load(floatsAt(panel) + index % width)),
          target + index);
  }
}

/// Steps are taken in pairs, which must not straddle two segments.
constexpr ProductKernel kWidening = [] {
  ProductKernel kernel = kFloatTiles;
  kernel.suits = [](const ProductShape& shape) { return shape.segmentLength % 2 == 0; };
  kernel.panelBytes = halfPanelBytes;
  kernel.readsUnpacked = WeightsLie::kNowhere;
  return kernel;
}();

}  // namespace

extern constinit const ProductKernel kFp16WeightGemm = [] {
  ProductKernel kernel = kWidening;
  kernel.name = "gemm of fp16 weights";
  kernel.format = WeightFormat::kFloat16;
  kernel.packing = "fp16 steps " LINNET_BUILD_NAME;
  kernel.pack = packFp16Steps;
  kernel.unpack = unpackFp16Steps;
  kernel.multiply = multiplyWidened<Fp16Steps>;
  return kernel;
}();

extern constinit const ProductKernel kBf16WeightGemm = [] {
  ProductKernel kernel = kWidening;
  kernel.name = "gemm of bf16 weights";
  kernel.format = WeightFormat::kBFloat16;
  kernel.packing = "bf16 pairs " LINNET_BUILD_NAME;
  kernel.pack = packBf16Pairs;
  kernel.unpack = nullptr;
  kernel.multiply = multiplyWidened<Bf16Pairs>;
  return kernel;
}();

}  // namespace linnet::kernels::LINNET_BUILD
