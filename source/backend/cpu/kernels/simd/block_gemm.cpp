#include "backend/cpu/kernels/block_gemm.h"

#include "backend/cpu/kernels/simd/block_strips.h"
#include "backend/cpu/kernels/simd/float_block.h"

namespace linnet::kernels::LINNET_TIER {
namespace {

/// The step of depth of a word's field number `field`, counted from its low bits.
constexpr int stepOfField(int bits, int field) {
  return bits == 8 ? field : field / 2 + field % 2 * 4;
}

template <int kBits>
void widenStrip(const BlockStrip& strip, float* output, int64_t stride) {
  constexpr int kFields = 32 / kBits;
  const Ints mask = hn::Set(kInts, (1 << kBits) - 1);
  const int64_t blockSize = strip.blockSize;
  StripReader reader(strip);
  for (int64_t block = strip.blocks; block > 0; --block) {
    const Vector scale = reader.scales();
    const Ints zeroPoint = reader.zeroPoints();
    for (int64_t step = 0; step < blockSize; step += kFields, output += kFields * stride) {
      const Ints words = reader.words();
      unroll<kFields>([&](auto field) LINNET_INLINE {
        const Ints weight = hn::And(hn::ShiftRight<kBits* decltype(field)::value>(words), mask);
        store(hn::Mul(toFloats(hn::Sub(weight, zeroPoint)), scale),
              output + stepOfField(kBits, field) * stride);
      });
    }
  }
}

/// Fields are masked where they lie in each half of a word, which spares a shift for each. So every
/// place has its own sum, too large by a power of two until the end of the block.
template <int kBits>
void multiplyRowByStrip(const BlockStrip& strip, const float* input, const float* blockSums,
                        float* output) {
  constexpr int kPlaces = 16 / kBits;
  StripReader reader(strip);
  Vector total = zero();
  for (int64_t block = 0; block < strip.blocks; ++block) {
    const Vector scale = reader.scales();
    Vector sums[kPlaces];
    unroll<kPlaces>([&](auto place) LINNET_INLINE { sums[place] = zero(); });
    sums[0] = hn::Mul(toFloats(reader.zeroPoints()), splat(-blockSums[block]));
    for (const float* end = input + strip.blockSize; input < end; input += int64_t{2} * kPlaces) {
      const Ints words = reader.words();
      const Ints halves[] = {words, hn::ShiftRight<16>(words)};
      unroll<2 * kPlaces>([&](auto field) LINNET_INLINE {
        constexpr int kPlace = decltype(field)::value % kPlaces;
        const Ints mask = hn::Set(kInts, ((1 << kBits) - 1) << (kBits * kPlace));
        sums[kPlace] = hn::MulAdd(toFloats(hn::And(halves[field / kPlaces], mask)),
                                  splat(input[stepOfField(kBits, field)]), sums[kPlace]);
      });
    }
    Vector sum = sums[kPlaces - 1];
    unroll<kPlaces - 1>([&](auto index) LINNET_INLINE {
      sum = hn::MulAdd(sum, splat(1.0F / (1 << kBits)), sums[kPlaces - 2 - index]);
    });
    total = hn::MulAdd(sum, scale, total);
  }
  store(total, output);
}

void widenAnyStrip(const BlockStrip& strip, float* output, int64_t stride) {
  (strip.bits == 4 ? widenStrip<4> : widenStrip<8>)(strip, output, stride);
}

void multiplyRowByAnyStrip(const BlockStrip& strip, const float* input, const float* blockSums,
                           float* output) {
  (strip.bits == 4 ? multiplyRowByStrip<4> : multiplyRowByStrip<8>)(strip, input, blockSums,
                                                                    output);
}

void finishBlockSums(const float* sums, int64_t stride, const FloatBlock& block) {
  writeFloatBlock(block, [=](auto place) LINNET_INLINE {
    return [=](int64_t row) LINNET_INLINE { return load(sums + row * stride + place.index); };
  });
}

}  // namespace

extern constinit const BlockGemmKernels kBlockGemm{
    .widen = widenAnyStrip,
    .multiplyRow = multiplyRowByAnyStrip,
    .finish = finishBlockSums,
};

}  // namespace linnet::kernels::LINNET_TIER
