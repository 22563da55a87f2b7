#include "backend/cpu/ops/vision/point_sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "backend/cpu/ops/line_loop.h"

namespace linnet::cpu {
namespace {

/// The results of a block stay in the first-level cache until they are transposed.
constexpr int64_t kBlockPoints = 128;
constexpr int64_t kBlockChannels = 32;

/// Gathering goes through all the planes for each block, so its blocks are larger.
constexpr int64_t kGatheredPoints = 512;

using FourFloats [[gnu::vector_size(16)]] = float;
using FourInts [[gnu::vector_size(16)]] = int32_t;

/// Takes four points at a time, and several planes share the work of finding their pixels. Plain
/// loads were faster on Zen 5 than its gathers, so wider vectors would gain nothing.
template <int kPlanes>
void gatherPlanes(kernels::PointBlend blend, const float* planes, int64_t pixels, float* output,
                  int64_t points) {
  for (int64_t point = 0; point < blend.positions; point += 4) {
    FourFloats sums[kPlanes] = {};
    for (int64_t entry = point; entry < blend.taps * blend.stride; entry += blend.stride) {
      FourInts offsets;
      FourFloats weights;
      std::memcpy(&offsets, blend.offsets + entry, sizeof(offsets));
      std::memcpy(&weights, blend.weights + entry, sizeof(weights));
      // Which taps are outside is too hard to predict, so those read pixel 0 and are then cleared.
      const FourInts inside = offsets != kernels::kOutsideImage;
      const auto pixel = [&](int lane) { return std::max(blend.offsets[entry + lane], 0); };
      const int64_t at[] = {pixel(0), pixel(1), pixel(2), pixel(3)};
#pragma GCC unroll 4
      for (int plane = 0; plane < kPlanes; ++plane) {
        const float* image = planes + plane * pixels;
        const FourFloats taps{image[at[0]], image[at[1]], image[at[2]], image[at[3]]};
        sums[plane] += weights * std::bit_cast<FourFloats>(std::bit_cast<FourInts>(taps) & inside);
      }
    }
    const int64_t left = blend.positions - point;
#pragma GCC unroll 4
    for (int plane = 0; plane < kPlanes; ++plane) {
      const FourFloats sum = sums[plane];
      float* const target = output + plane * points + point;
      // A copy of a fixed size is one move rather than a call.
      left >= 4 ? std::memcpy(target, &sum, sizeof(sum))
                : std::memcpy(target, &sum, left * sizeof(float));
    }
  }
}

}  // namespace

struct PointSampler::Call {
  const RunContext& run;
  Coordinates coordinates;
  const float* factors;
};

PointSampler::PointSampler(Context& context, const Dims& input, int64_t points,
                           const kernels::AxisSampling& sampling)
    : kernels_(&context.kernels()),
      input_(input),
      channels_(input[1]),
      pixels_(elementCount(input, 2, input.size())),
      points_(points),
      sampling_(sampling) {
  requireSupported(pixels_ <= INT32_MAX, "an image has ", pixels_, " pixels; the limit is ",
                   INT32_MAX);
  for (int axis = 2; axis < input.size(); ++axis) {
    taps_ *= sampling.taps;
  }
  // Gathering a value costs about as much as transposing three. An empty image is all zeros.
  const bool gathers = pixels_ > 0 && (channels_ < 3 || taps_ == 1 || pixels_ / taps_ > 3 * points);
  const bool feedsThreads =
      input[0] * ceilDivide(points, kGatheredPoints) > int64_t{4} * (context.workerCount() - 1);
  blockPoints_ = gathers && feedsThreads && points > kBlockPoints ? kGatheredPoints : kBlockPoints;
  offsets_ = context.workerScratch<int32_t>(taps_ * blockPoints_);
  weights_ = context.workerScratch<float>(taps_ * blockPoints_);
  if (gathers) {
    context.describe("gathered");
    return;
  }
  // Both kinds of copy give the same bits.
  constexpr int64_t kMostOwnPixels = 8192;
  const int64_t slabs = input[0] * ceilDivide(channels_, kBlockChannels);
  if (pixels_ <= kMostOwnPixels && slabs >= int64_t{2} * context.workerCount()) {
    method_ = Method::kOwnCopies;
    copies_ = context.workerScratch<float>(std::min(channels_, kBlockChannels) * (pixels_ + 1));
  } else {
    method_ = Method::kSharedCopy;
    copies_ = context.scratch<float>(checkedMultiply(elementCount(input, 0, 2), pixels_ + 1));
  }
  results_ = context.workerScratch<float>(kBlockPoints * kBlockChannels);
  context.describe("channels last");
}

void PointSampler::run(const RunContext& run, Coordinates coordinates, const float* factors) const {
  const Call call{run, coordinates, factors};
  const int64_t pixelBlocks = ceilDivide(pixels_ + 1, kBlockPoints);
  const int64_t pointBlocks = ceilDivide(points_, blockPoints_);
  const double channelCost = (method_ == Method::kGathered ? 24 : 4) *
                             static_cast<double>(std::min(points_, blockPoints_) * taps_);
  if (method_ == Method::kOwnCopies) {
    const int64_t slabs = ceilDivide(channels_, kBlockChannels);
    const Loop loop{
        .count = input_[0] * slabs,
        .flopsPerItem = kBlockChannels * channelCost * static_cast<double>(pointBlocks)};
    forEachItem(run, loop, [&](int64_t item, int worker, CancelPoll& poll) {
      const int64_t first = item % slabs * kBlockChannels;
      const int64_t channels = std::min(kBlockChannels, channels_ - first);
      const Slab slab{item / slabs, first, channels, run.scratch(copies_, worker) + channels};
      for (int64_t block = 0; block < pixelBlocks; ++block) {
        copyBlock(run, slab, block);
      }
      for (int64_t block = 0; block < pointBlocks; ++block) {
        sampleBlock(call, slab, block, worker, poll);
      }
    });
    return;
  }
  const auto wholeImage = [&](int64_t image) {
    const int64_t start =
        method_ == Method::kSharedCopy ? (image * (pixels_ + 1) + 1) * channels_ : 0;
    return Slab{image, 0, channels_, run.scratch(copies_) + start};
  };
  const auto channels = static_cast<double>(channels_);
  if (method_ == Method::kSharedCopy) {
    forEachItem(run,
                {.count = input_[0] * pixelBlocks, .bytesPerItem = 16 * kBlockPoints * channels},
                [&](int64_t item, int /*worker*/, CancelPoll& /*poll*/) {
                  copyBlock(run, wholeImage(item / pixelBlocks), item % pixelBlocks);
                });
  }
  forEachItem(run, {.count = input_[0] * pointBlocks, .flopsPerItem = channelCost * (channels + 4)},
              [&](int64_t item, int worker, CancelPoll& poll) {
                sampleBlock(call, wholeImage(item / pointBlocks), item % pointBlocks, worker, poll);
              });
}

void PointSampler::copyBlock(const RunContext& run, const Slab& slab, int64_t block) const {
  const int64_t first = block * kBlockPoints;
  const int64_t count = std::min(kBlockPoints, pixels_ - first);
  std::fill_n(slab.copy - slab.channels, block == 0 ? slab.channels : 0, 0.0F);
  if (count > 0) {
    transposeMatrix(
        *kernels_, {slab.channels, count, pixels_, slab.channels},
        run.input<float>(0) + (slab.image * channels_ + slab.firstChannel) * pixels_ + first,
        slab.copy + first * slab.channels);
  }
}

kernels::PointBlend PointSampler::tapsOfBlock(const Call& call, int64_t image, int64_t first,
                                              int worker) const {
  kernels::PointBlend blend{.offsets = call.run.scratch(offsets_, worker),
                            .weights = call.run.scratch(weights_, worker),
                            .taps = 1,
                            .positions = std::min(blockPoints_, points_ - first),
                            .stride = blockPoints_};
  std::fill_n(blend.offsets, blockPoints_, 0);
  std::fill_n(blend.weights, blockPoints_, 1.0F);
  if (call.factors != nullptr) {
    std::copy_n(call.factors + image * points_ + first, blend.positions, blend.weights);
  }
  std::array<float, kGatheredPoints> along{};
  kernels::AxisSampling sampling = sampling_;
  for (int axis = 2; axis < input_.size(); ++axis) {
    call.coordinates(image, axis - 2, first, blend.positions, along.data());
    sampling.size = pixels_ > 0 ? static_cast<int32_t>(input_[axis]) : 0;
    kernels_->resample.addAxis(sampling, along.data(), blend);
  }
  // The last four points that are gathered may reach past the block.
  for (int64_t tap = 0; tap < blend.taps && blend.positions % 4 != 0; ++tap) {
    std::fill_n(blend.offsets + tap * blend.stride + blend.positions, 4 - blend.positions % 4,
                kernels::kOutsideImage);
  }
  return blend;
}

void PointSampler::sampleBlock(const Call& call, const Slab& slab, int64_t block, int worker,
                               CancelPoll& poll) const {
  const kernels::PointBlend blend = tapsOfBlock(call, slab.image, block * blockPoints_, worker);
  for (int64_t channel = 0, taken = 0; channel < slab.channels; channel += taken) {
    // Scattered points miss the cache, and then take far longer than a loop expects.
    poll.step(blend.positions);
    const int64_t plane = slab.image * channels_ + slab.firstChannel + channel;
    float* const output = call.run.output<float>(0) + plane * points_ + block * blockPoints_;
    if (method_ == Method::kGathered) {
      taken = slab.channels - channel >= 4 ? 4 : 1;
      const auto gather = taken == 4 ? gatherPlanes<4> : gatherPlanes<1>;
      gather(blend, call.run.input<float>(0) + plane * pixels_, pixels_, output, points_);
    } else {
      taken = std::min(kBlockChannels, slab.channels - channel);
      float* const results = call.run.scratch(results_, worker);
      kernels_->resample.blendPixels(blend, slab.copy + channel, slab.channels, taken, results);
      transposeMatrix(*kernels_, {blend.positions, taken, taken, points_}, results, output);
    }
  }
}

}  // namespace linnet::cpu
