/// RoiAlign and MaxRoiPool. An item of work is one bin of one region, in all channels.

#include <cmath>
#include <limits>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/vision/point_sample.h"

namespace linnet::cpu {
namespace {

/// The sizes of an image [N, C, height, width] and of its pooled regions.
struct RegionGeometry {
  explicit RegionGeometry(const Context& context)
      : image(context.input(0).dims),
        pooled(context.output(0).dims),
        pixels(elementCount(image, 2, 4)),
        bins(elementCount(pooled, 2, 4)),
        scale(context.attributes().real("spatial_scale", 1)) {}

  Loop loop() const {
    return {.count = pooled[0] * bins, .flopsPerItem = 256 * static_cast<double>(image[1])};
  }

  const float* planes(const RunContext& run, int64_t index) const {
    if (index < 0 || index >= image[0]) {
      fail(ErrorCode::kBadInput, "a region names image ", index, " of a batch of ", image[0]);
    }
    return run.input<float>(0) + index * image[1] * pixels;
  }

  /// The first channel of an item's result. The others follow `bins` apart.
  float* results(const RunContext& run, int64_t item) const {
    return run.output<float>(0) + item / bins * image[1] * bins + item % bins;
  }

  Dims image;
  Dims pooled;
  int64_t pixels;
  int64_t bins;
  float scale;
};

/// The evenly spaced samples of one bin along one axis.
struct BinSamples {
  AxisSample at(int64_t index) const {
    const float coordinate =
        start + (static_cast<float>(index) + 0.5F) * length / static_cast<float>(count);
    const auto size = static_cast<float>(pixels);
    if (!(coordinate >= -1 && coordinate <= size)) {
      return {};
    }
    AxisSample sample = AxisSample::linear(std::clamp(coordinate, 0.0F, size - 1), pixels);
    // The last pixel is its own neighbour. Its term of zero counts where the largest is taken.
    if (sample.count == 1) {
      sample.add(pixels - 1, 0);
    }
    return sample;
  }

  float start;
  float length;
  int64_t count;
  int64_t pixels;
};

class RoiAlignTask {
 public:
  explicit RoiAlignTask(const Context& context)
      : geometry_(context),
        samplingRatio_(context.attributes().integer("sampling_ratio", 0)),
        averages_(context.attributes().text("mode", "avg") == "avg"),
        halfPixel_(context.attributes().text("coordinate_transformation_mode", "half_pixel") ==
                   "half_pixel") {}

  void operator()(const RunContext& run) const {
    forEachItem(run, geometry_.loop(),
                [&](int64_t item, int, CancelPoll& poll) { poolBin(run, item, poll); });
  }

 private:
  /// `edges` points at the region's start on this axis. Its end is two further.
  BinSamples samplesAlong(int axis, const float* edges, int64_t bin) const {
    // A damaged box must not ask for endless work.
    constexpr int64_t kMostSamples = 4096;
    const float shift = halfPixel_ ? 0.5F : 0;
    const float start = edges[0] * geometry_.scale - shift;
    const float extent = edges[2] * geometry_.scale - shift - start;
    const float length =
        (halfPixel_ ? extent : std::max(extent, 1.0F)) / static_cast<float>(geometry_.pooled[axis]);
    const int64_t count =
        samplingRatio_ > 0 ? samplingRatio_ : saturate<int64_t>(std::ceil(length));
    if (count > kMostSamples) {
      fail(ErrorCode::kBadInput, "a bin needs ", count, " samples along an axis; the limit is ",
           kMostSamples);
    }
    return {start + static_cast<float>(bin) * length, length, std::max<int64_t>(count, 0),
            geometry_.image[axis]};
  }

  void poolBin(const RunContext& run, int64_t item, CancelPoll& poll) const {
    const int64_t bins = geometry_.bins;
    const int64_t channels = geometry_.image[1];
    const float* box = run.input<float>(1) + item / bins * 4;
    const float* planes = geometry_.planes(run, run.input<int64_t>(2)[item / bins]);
    const BinSamples rows = samplesAlong(2, box + 1, item % bins / geometry_.pooled[3]);
    const BinSamples columns = samplesAlong(3, box, item % geometry_.pooled[3]);
    const int64_t count = rows.count * columns.count;
    float* results = geometry_.results(run, item);
    for (int64_t channel = 0; channel < channels; ++channel) {
      results[channel * bins] =
          averages_ || count == 0 ? 0 : -std::numeric_limits<float>::infinity();
    }
    for (int64_t index = 0; index < count; ++index) {
      poll.step(channels);
      PointSample sample;
      sample.addAxis(rows.at(index / columns.count), rows.pixels);
      sample.addAxis(columns.at(index % columns.count), columns.pixels);
      const float share = 1 / static_cast<float>(count);
      for (int64_t channel = 0; channel < channels; ++channel) {
        const float* plane = planes + channel * geometry_.pixels;
        float& result = results[channel * bins];
        result = averages_ ? result + share * sample.of(plane)
                           : std::max(result, sample.largestTermOf(plane));
      }
    }
  }

  RegionGeometry geometry_;
  int64_t samplingRatio_;
  bool averages_;
  bool halfPixel_;
};

/// The pixels that one bin of a MaxRoiPool covers along one axis.
std::pair<int64_t, int64_t> binPixels(const RegionGeometry& geometry, int axis, const float* edges,
                                      int64_t bin) {
  const int64_t first = saturate<int32_t>(std::round(edges[0] * geometry.scale));
  const int64_t last = saturate<int32_t>(std::round(edges[2] * geometry.scale));
  const float length = static_cast<float>(std::max<int64_t>(last - first + 1, 1)) /
                       static_cast<float>(geometry.pooled[axis]);
  const auto inside = [&](float offset) {
    return std::clamp<int64_t>(first + static_cast<int64_t>(offset), 0, geometry.image[axis]);
  };
  return {inside(std::floor(static_cast<float>(bin) * length)),
          inside(std::ceil(static_cast<float>(bin + 1) * length))};
}

Task planRoiAlign(Context& context) {
  return RoiAlignTask(context);
}

Task planMaxRoiPool(Context& context) {
  return [geometry = RegionGeometry(context)](const RunContext& run) {
    forEachItem(run, geometry.loop(), [&](int64_t item, int, CancelPoll& poll) {
      const float* region = run.input<float>(1) + item / geometry.bins * 5;
      const float* plane = geometry.planes(run, saturate<int64_t>(region[0]));
      const auto [top, bottom] =
          binPixels(geometry, 2, region + 2, item % geometry.bins / geometry.pooled[3]);
      const auto [left, right] = binPixels(geometry, 3, region + 1, item % geometry.pooled[3]);
      const bool empty = top >= bottom || left >= right;
      for (int64_t channel = 0; channel < geometry.image[1]; ++channel, plane += geometry.pixels) {
        float largest = empty ? 0 : -std::numeric_limits<float>::infinity();
        for (int64_t row = top; !empty && row < bottom; ++row) {
          poll.step(right - left);
          const float* line = plane + row * geometry.image[3];
          largest = std::max(largest, *std::max_element(line + left, line + right));
        }
        geometry.results(run, item)[channel * geometry.bins] = largest;
      }
    });
  };
}

}  // namespace

void addRoiPools(CreatorRegistry& registry) {
  registry.add("RoiAlign", {.plan = planRoiAlign, .types = {kFloat32}});
  registry.add("MaxRoiPool", {.plan = planMaxRoiPool, .types = {kFloat32}});
}

}  // namespace linnet::cpu
