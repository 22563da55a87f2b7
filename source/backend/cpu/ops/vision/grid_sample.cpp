#include <cmath>
#include <numeric>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/vision/point_sample.h"
#include "backend/cpu/ops/vision/resize_taps.h"

namespace linnet::cpu {
namespace {

/// Brings a coordinate into the image as the padding mode says. With zeros it stays.
double paddedCoordinate(const GridSampleOptions& options, double coordinate, double size) {
  if (options.padding == GridSampleOptions::Padding::kZeros) {
    return coordinate;
  }
  if (options.padding == GridSampleOptions::Padding::kReflection &&
      (coordinate < 0 || coordinate > size - 1)) {
    const double low = options.alignCorners ? 0 : -0.5;
    const double span = options.alignCorners ? size - 1 : size;
    coordinate = low + span - std::abs(std::fmod(std::abs(coordinate - low), 2 * span) - span);
  }
  // NaN goes to the first pixel.
  return coordinate > 0 ? std::min(coordinate, size - 1) : 0;
}

AxisSample gridAxisSample(const GridSampleOptions& options, float normalized, int64_t pixels) {
  constexpr double kCubicCoefficient = -0.75;
  const auto size = static_cast<float>(pixels);
  const float coordinate =
      options.alignCorners ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
  AxisSample sample;
  const auto addIfInside = [&](double position, double weight) {
    if (position >= 0 && position < static_cast<double>(pixels)) {
      sample.add(static_cast<int64_t>(position), static_cast<float>(weight));
    }
  };
  switch (options.mode) {
    case GridSampleOptions::Mode::kLinear:
      return AxisSample::linear(static_cast<float>(paddedCoordinate(options, coordinate, size)),
                                pixels);
    case GridSampleOptions::Mode::kNearest:
      addIfInside(std::nearbyint(paddedCoordinate(options, coordinate, size)), 1);
      break;
    case GridSampleOptions::Mode::kCubic:
      for (int tap = -1; tap <= 2; ++tap) {
        const double position = std::floor(double{coordinate}) + tap;
        addIfInside(paddedCoordinate(options, position, size),
                    cubicWeight(std::abs(position - coordinate), kCubicCoefficient));
      }
      break;
  }
  return sample;
}

/// The centre of a pixel, from -1 to 1.
double normalizedPosition(int64_t index, int64_t size, bool alignCorners) {
  if (alignCorners) {
    return size > 1 ? 2 * static_cast<double>(index) / static_cast<double>(size - 1) - 1 : -1;
  }
  return static_cast<double>(2 * index + 1) / static_cast<double>(size) - 1;
}

template <typename T>
Task planAffineGridOf(const Dims& output, bool alignCorners) {
  const Dims points = output.slice(0, output.size() - 1);
  const int64_t axes = output.back();
  const Loop loop{.count = elementCount(points),
                  .flopsPerItem = 16.0 * static_cast<double>(axes * axes)};
  return [=](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      Dims index = unflatten(begin, points);
      for (int64_t point = begin; point < end; ++point, advance(index, points)) {
        // Coordinates are listed from the innermost axis.
        std::array<double, kMostSampledAxes> position{};
        for (int64_t axis = 0; axis < axes; ++axis) {
          position[axis] =
              normalizedPosition(index[axes - axis], points[axes - axis], alignCorners);
        }
        for (int64_t axis = 0; axis < axes; ++axis) {
          const T* row = run.input<T>(0) + (index[0] * axes + axis) * (axes + 1);
          run.output<T>(0)[point * axes + axis] = static_cast<T>(
              std::inner_product(row, row + axes, position.begin(), double{row[axes]}));
        }
      }
    });
  };
}

Task planGridSample(Context& context) {
  const GridSampleOptions options(context.attributes());
  const Dims image = context.input(0).dims;
  const DataType gridType = context.input(1).type;
  const int axes = image.size() - 2;
  const int64_t channels = image[1];
  const int64_t pixels = elementCount(image, 2, image.size());
  const int64_t points = elementCount(context.output(0).dims, 2, image.size());
  const Loop loop{.count = image[0] * points,
                  .flopsPerItem = 64 * static_cast<double>(channels + 4)};
  return [=](const RunContext& run) {
    // Scattered points miss the cache, and then take far longer than the loop expects.
    forEachItem(run, loop, [&](int64_t item, int, CancelPoll& poll) {
      poll.step(channels);
      PointSample sample;
      for (int axis = 0; axis < axes; ++axis) {
        const int64_t entry = (item + 1) * axes - 1 - axis;
        const float normalized = gridType == kFloat32
                                     ? run.input<float>(1)[entry]
                                     : static_cast<float>(readReal(gridType, run.input(1), entry));
        sample.addAxis(gridAxisSample(options, normalized, image[axis + 2]), image[axis + 2]);
      }
      const int64_t firstPlane = item / points * channels;
      float* output = run.output<float>(0) + item % points;
      for (int64_t plane = firstPlane; plane < firstPlane + channels; ++plane) {
        output[plane * points] = sample.of(run.input<float>(0) + plane * pixels);
      }
    });
  };
}

Task planAffineGrid(Context& context) {
  return dispatchType<float, double>(context.input(0).type, [&]<typename T>(T) {
    return planAffineGridOf<T>(context.output(0).dims, context.attributes().flag("align_corners"));
  });
}

}  // namespace

void addGridOperators(CreatorRegistry& registry) {
  registry.add("GridSample", {.plan = planGridSample, .types = {kFloat32}});
  registry.add("AffineGrid", {.plan = planAffineGrid, .types = {kFloat32, kFloat64}});
}

}  // namespace linnet::cpu
