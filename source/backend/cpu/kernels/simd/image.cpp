#include "backend/cpu/kernels/image.h"

#include "backend/cpu/kernels/simd/row_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

constexpr hn::RebindToSigned<FloatTag> kPixelWords;
constexpr hn::RebindToUnsigned<FloatTag> kPixelBits;
constexpr hn::Rebind<uint8_t, FloatTag> kSampleBytes;
using PixelWords = hn::Vec<decltype(kPixelWords)>;

static_assert(kImageSpanAlignment % kLanes == 0);

/// NaN gives 0.
HWY_INLINE Vector clampedTo(Vector value, float highest) {
  return hn::Min(hn::IfThenElseZero(hn::Gt(value, zero()), value), splat(highest));
}

HWY_INLINE PixelWords timesConstant(PixelWords words, int32_t factor) {
  return hn::Mul(words, hn::Set(kPixelWords, factor));
}

/// The pixels at these byte offsets, each from the low byte of its word. Near the plane's end the
/// word is read from further back, and shifted.
HWY_INLINE PixelWords gatherPixels(const ImagePlane& plane, PixelWords offsets) {
  const int32_t span = (plane.height - 1) * plane.stride + plane.width * plane.channels;
  const PixelWords safe = hn::Min(offsets, hn::Set(kPixelWords, span > 4 ? span - 4 : 0));
  const PixelWords words =
      hn::GatherOffset(kPixelWords, reinterpret_cast<const int32_t*>(plane.bytes), safe);
  const auto excess = hn::BitCast(kPixelBits, hn::ShiftLeft<3>(hn::Sub(offsets, safe)));
  return hn::BitCast(kPixelWords, hn::Shr(hn::BitCast(kPixelBits, words), excess));
}

/// Takes the low byte of each word, and moves the next one into its place.
HWY_INLINE Vector takeSample(PixelWords& pixels) {
  const Vector sample = hn::ConvertTo(kFloats, hn::And(pixels, hn::Set(kPixelWords, 255)));
  pixels = hn::ShiftRight<8>(pixels);
  return sample;
}

void projectSpan(const ProjectedSpan& span, int64_t count, float* x, float* y) {
  const bool divides = span.step[2] != 0 || span.start[2] != 1;
  for (int64_t first = 0; first < count; first += kLanes) {
    const Vector steps = hn::Iota(kFloats, static_cast<float>(first));
    const auto along = [&](int axis) LINNET_INLINE {
      return hn::MulAdd(steps, splat(span.step[axis]), splat(span.start[axis]));
    };
    store(divides ? hn::Div(along(0), along(2)) : along(0), x + first);
    store(divides ? hn::Div(along(1), along(2)) : along(1), y + first);
  }
}

void sampleNearest(const ImagePlane& source, SourcePoints points, int64_t count,
                   float* const* channels) {
  const ImagePlane plane = source;
  const auto offsets = [&](const float* places, int32_t size, int32_t stride) LINNET_INLINE {
    const Vector place = hn::Mul(load(places), splat(plane.resolution));
    return timesConstant(hn::ConvertTo(kPixelWords, clampedTo(place, static_cast<float>(size - 1))),
                         stride);
  };
  for (int64_t first = 0; first < count; first += kLanes) {
    PixelWords pixels =
        gatherPixels(plane, hn::Add(offsets(points.y + first, plane.height, plane.stride),
                                    offsets(points.x + first, plane.width, plane.channels)));
    for (int32_t channel = 0; channel < plane.channels; ++channel) {
      store(takeSample(pixels), channels[channel] + first);
    }
  }
}

/// The two pixels on either side of a place along one axis, as byte offsets.
struct PixelPair {
  HWY_INLINE PixelPair(Vector place, float resolution, int32_t size, int32_t stride) {
    const Vector centred =
        clampedTo(hn::MulAdd(place, splat(resolution), splat(-0.5F)), static_cast<float>(size - 1));
    const PixelWords whole = hn::ConvertTo(kPixelWords, centred);
    fraction = hn::Sub(centred, hn::ConvertTo(kFloats, whole));
    before = timesConstant(whole, stride);
    after = hn::Add(hn::Min(before, hn::Set(kPixelWords, (size - 2) * stride)),
                    hn::Set(kPixelWords, stride));
  }

  HWY_INLINE Vector blend(Vector first, Vector second) const {
    return hn::MulAdd(hn::Sub(second, first), fraction, first);
  }

  PixelWords before;
  PixelWords after;
  Vector fraction;
};

void sampleBilinear(const ImagePlane& source, SourcePoints points, int64_t count,
                    float* const* channels) {
  const ImagePlane plane = source;
  for (int64_t first = 0; first < count; first += kLanes) {
    const PixelPair columns(load(points.x + first), plane.resolution, plane.width, plane.channels);
    const PixelPair rows(load(points.y + first), plane.resolution, plane.height, plane.stride);
    PixelWords topLeft = gatherPixels(plane, hn::Add(rows.before, columns.before));
    PixelWords topRight = gatherPixels(plane, hn::Add(rows.before, columns.after));
    PixelWords bottomLeft = gatherPixels(plane, hn::Add(rows.after, columns.before));
    PixelWords bottomRight = gatherPixels(plane, hn::Add(rows.after, columns.after));
    for (int32_t channel = 0; channel < plane.channels; ++channel) {
      const Vector top = columns.blend(takeSample(topLeft), takeSample(topRight));
      const Vector bottom = columns.blend(takeSample(bottomLeft), takeSample(bottomRight));
      store(rows.blend(top, bottom), channels[channel] + first);
    }
  }
}

void accumulateBytes(const uint8_t* bytes, float weight, int64_t count, float* sums) {
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) {
    const PixelWords words = hn::PromoteTo(kPixelWords, hn::LoadU(kSampleBytes, bytes + first));
    store(hn::MulAdd(hn::ConvertTo(kFloats, words), splat(weight), load(sums + first)),
          sums + first);
  }
  for (; first < count; ++first) {
    sums[first] += weight * static_cast<float>(bytes[first]);
  }
}

void mixChannels(const float* const* channels, const float* weights, int64_t count, float* mixed) {
  for (int64_t first = 0; first < count; first += kLanes) {
    Vector sum = splat(weights[3]);
    unroll<3>([&](auto channel) LINNET_INLINE {
      sum = hn::MulAdd(load(channels[channel] + first), splat(weights[channel]), sum);
    });
    store(clampedTo(sum, 255), mixed + first);
  }
}

void scaleSamples(const float* samples, const SampleScaling& given, SourcePoints points,
                  int64_t count, float* scaled) {
  const SampleScaling scaling = given;
  const auto within = [](Vector place, float size) LINNET_INLINE {
    return hn::And(hn::Ge(place, zero()), hn::Lt(place, splat(size)));
  };
  forEachVector(count, [&](auto place) LINNET_INLINE {
    Vector sample = load(samples + place.index);
    if (scaling.pads) {
      const auto inside = hn::And(within(load(points.x + place.index), scaling.width),
                                  within(load(points.y + place.index), scaling.height));
      sample = hn::IfThenElse(inside, sample, splat(scaling.padding));
    }
    place.write(hn::Mul(hn::Sub(sample, splat(scaling.mean)), splat(scaling.scale)), scaled);
  });
}

void narrowToBytes(const float* values, int64_t count, uint8_t* bytes) {
  for (int64_t first = 0; first < count; first += kLanes) {
    const Vector raised = hn::Add(clampedTo(load(values + first), 255), splat(0.5F));
    hn::StoreU(hn::DemoteTo(kSampleBytes, hn::ConvertTo(kPixelWords, raised)), kSampleBytes,
               bytes + first);
  }
}

}  // namespace

extern constinit const ImageKernels kImage{
    .project = projectSpan,
    .sampleNearest = sampleNearest,
    .sampleBilinear = sampleBilinear,
    .accumulate = accumulateBytes,
    .mix = mixChannels,
    .scale = scaleSamples,
    .narrow = narrowToBytes,
};

}  // namespace linnet::kernels::LINNET_BUILD
