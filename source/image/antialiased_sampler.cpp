#include "image/antialiased_sampler.h"

#include <algorithm>
#include <cmath>

namespace linnet::image {

AntialiasedSampler::Taps::Taps(double offset, double step, int targetSize, int sourceSize) {
  const double radius = std::max(std::abs(step), 1.0);
  length = static_cast<int>(std::min<double>(std::ceil(2 * radius), sourceSize));
  starts.resize(targetSize);
  weights.resize(static_cast<size_t>(targetSize) * length);
  for (int position = 0; position < targetSize; ++position) {
    const double center = std::clamp<double>(offset + (position + 0.5) * step, 0, sourceSize);
    const double start =
        std::clamp<double>(std::floor(center - radius + 0.5), 0, sourceSize - length);
    const auto triangle = [&](int tap) {
      return std::max(1 - std::abs(start + tap + 0.5 - center) / radius, 0.0);
    };
    double total = 0;
    for (int tap = 0; tap < length; ++tap) {
      total += triangle(tap);
    }
    starts[position] = static_cast<int>(start);
    for (int tap = 0; tap < length; ++tap) {
      weights[int64_t{position} * length + tap] = static_cast<float>(triangle(tap) / total);
    }
  }
}

AntialiasedSampler::AntialiasedSampler(const kernels::ImageKernels& kernels,
                                       const kernels::ImagePlane& plane,
                                       const ImageTransform& transform, ImageSize target)
    : kernels_(&kernels),
      plane_(plane),
      columns_(transform.matrix[2] * plane.resolution, transform.matrix[0] * plane.resolution,
               target.width, plane.width),
      rows_(transform.matrix[5] * plane.resolution, transform.matrix[4] * plane.resolution,
            target.height, plane.height),
      blended_(static_cast<size_t>(plane.width) * plane.channels) {}

void AntialiasedSampler::blendRows(int row) {
  const auto [leftmost, rightmost] = std::minmax(columns_.starts.front(), columns_.starts.back());
  const int64_t first = int64_t{leftmost} * plane_.channels;
  const int64_t count = int64_t{rightmost + columns_.length - leftmost} * plane_.channels;
  std::fill_n(&blended_[first], count, 0.0F);
  for (int tap = 0; tap < rows_.length; ++tap) {
    const uint8_t* bytes = plane_.bytes + int64_t{rows_.starts[row] + tap} * plane_.stride;
    kernels_->accumulate(bytes + first, rows_.weightsOf(row)[tap], count, &blended_[first]);
  }
}

void AntialiasedSampler::sample(int row, int first, int count, float* const* channels) {
  if (first == 0) {
    blendRows(row);
  }
  const int64_t pixelStep = plane_.channels;
  for (int column = 0; column < count; ++column) {
    const float* weights = columns_.weightsOf(first + column);
    const float* pixels = &blended_[columns_.starts[first + column] * pixelStep];
    for (int channel = 0; channel < pixelStep; ++channel) {
      float sum = 0;
      for (int tap = 0; tap < columns_.length; ++tap) {
        sum += weights[tap] * pixels[tap * pixelStep + channel];
      }
      channels[channel][column] = sum;
    }
  }
}

}  // namespace linnet::image
