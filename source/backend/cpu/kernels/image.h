/// The steps from pixels to a model's input. Each works on a span of one row, as a float array for
/// each channel. Those arrays are padded to a multiple of kImageSpanAlignment, except where it
/// says.
#pragma once

#include <cstdint>

namespace linnet::kernels {

inline constexpr int64_t kImageSpanAlignment = 16;

/// Rows of pixels that each have 1 to 4 bytes. It spans under 2 GB, and its first 4 bytes can be
/// read even if it is shorter.
struct ImagePlane {
  const uint8_t* bytes = nullptr;
  int32_t width = 0;
  int32_t height = 0;
  int32_t stride = 0;
  int32_t channels = 0;
  float resolution = 1;  ///< Its pixels for each of the image's, along either side.
};

/// Homogeneous coordinates of a span's first pixel, and their step to the next.
struct ProjectedSpan {
  float start[3];
  float step[3];
};

/// Where in the source each pixel of a span lies. Any values are safe, even NaN.
struct SourcePoints {
  const float* x;
  const float* y;
};

struct SampleScaling {
  float mean = 0;
  float scale = 1;

  /// If `pads`, this is the sample at any point outside `width` by `height`.
  bool pads = false;
  float padding = 0;
  float width = 0;
  float height = 0;
};

struct ImageKernels {
  using Sampler = void (*)(const ImagePlane& plane, SourcePoints points, int64_t count,
                           float* const* channels);

  void (*project)(const ProjectedSpan& span, int64_t count, float* x, float* y);

  /// These repeat the plane's edges.
  Sampler sampleNearest;
  Sampler sampleBilinear;

  /// Adds `weight` times each byte to its sum. Neither array is padded.
  void (*accumulate)(const uint8_t* bytes, float weight, int64_t count, float* sums);

  /// A weighted sum of three channels, plus the fourth weight, kept between 0 and 255.
  void (*mix)(const float* const* channels, const float* weights, int64_t count, float* mixed);

  /// `scaled` is not padded.
  void (*scale)(const float* samples, const SampleScaling& scaling, SourcePoints points,
                int64_t count, float* scaled);

  /// Rounds to nearest and saturates.
  void (*narrow)(const float* values, int64_t count, uint8_t* bytes);
};

}  // namespace linnet::kernels
