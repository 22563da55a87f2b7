#include "backend/cpu/kernels/resample.h"

#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Blends kVectors neighbouring vectors of one position, of which `last` is the last.
template <int kVectors, typename Place>
HWY_INLINE void blendVectors(const Blend& blend, int64_t position, const Place& last) {
  const auto forEachPlace = [&](const auto& body) LINNET_INLINE {
    unroll<kVectors - 1>([&](auto vector) LINNET_INLINE {
      body(vector, WholeVector{last.index - (kVectors - 1 - vector) * int64_t{kLanes}});
    });
    body(kVectors - 1, last);
  };
  Vector sums[kVectors];
  forEachPlace([&](int vector, const auto& place) LINNET_INLINE {
    sums[vector] =
        blend.start != nullptr ? place.read(blend.start + position * blend.startStride) : zero();
  });
  for (int64_t tap = blend.firstTaps[position]; tap < blend.firstTaps[position + 1]; ++tap) {
    const float* source = blend.source + (blend.sourceOffset + blend.offsets[tap]);
    const Vector weight = splat(blend.weights[tap]);
    forEachPlace([&](int vector, const auto& place) LINNET_INLINE {
      sums[vector] = hn::MulAdd(place.read(source), weight, sums[vector]);
    });
  }
  forEachPlace([&](int vector, const auto& place) LINNET_INLINE {
    place.write(sums[vector], blend.target + position * blend.targetStride);
  });
}

void blendPixels(const Blend& given) {
  constexpr int kVectors = 4;
  constexpr int64_t kStep = int64_t{kVectors} * kLanes;
  const Blend blend = given;  // A copy cannot alias the target, so it stays in registers.
  for (int64_t position = 0; position < blend.positions; ++position) {
    int64_t index = 0;
    for (; index + kStep <= blend.length; index += kStep) {
      blendVectors<kVectors>(blend, position, WholeVector{index + kStep - kLanes});
    }
    for (; index < blend.length; index += kLanes) {
      blendVectors<1>(blend, position, PartialVector{index, HWY_MIN(blend.length - index, kLanes)});
    }
  }
}

void blendPoints(const PointBlend& given, const float* source, float* target) {
  const hn::RebindToSigned<FloatTag> integers;
  const PointBlend blend = given;
  forEachVector(blend.positions, [&](auto place) LINNET_INLINE {
    Vector sum = zero();
    for (int64_t tap = 0; tap < blend.taps; ++tap) {
      // Lanes past the end read as offset 0, which is always valid.
      const int64_t row = tap * blend.positions;
      const Vector offsets = place.read(reinterpret_cast<const float*>(blend.offsets + row));
      const Vector values = hn::GatherIndex(kFloats, source, hn::BitCast(integers, offsets));
      sum = hn::MulAdd(values, place.read(blend.weights + row), sum);
    }
    place.write(sum, target);
  });
}

}  // namespace

extern constinit const ResampleKernels kResample{.blend = blendPixels, .blendPoints = blendPoints};

}  // namespace linnet::kernels::LINNET_BUILD
