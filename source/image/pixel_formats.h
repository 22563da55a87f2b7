/// Where each format keeps its samples, and how they make a target's channels.
#pragma once

#include <linnet/image.h>

#include <array>
#include <cstdint>
#include <span>

#include "backend/cpu/kernels/image.h"

namespace linnet::image {

inline constexpr int kMostChannels = 4;

/// Positions are floats, which must tell neighbouring pixels well apart.
inline constexpr int kLongestSide = 1 << 20;

/// Refuses a YUV format.
int targetChannelCount(PixelFormat format);

/// The planes of an image, checked. Their channels, one after another, are the image's.
class SourcePlanes {
 public:
  explicit SourcePlanes(const ImageView& view);
  SourcePlanes(const SourcePlanes&) = delete;

  std::span<const kernels::ImagePlane> all() const { return {planes_.data(), count_}; }

 private:
  void add(const uint8_t* bytes, ImageSize size, size_t stride, int channels, float resolution);

  std::array<kernels::ImagePlane, 3> planes_;
  size_t count_ = 0;

  /// Copies of planes that are shorter than the word that kernels read.
  std::array<std::array<uint8_t, 4>, 3> tinyPlanes_{};
};

/// How one channel of a target comes from those of a source.
struct ChannelRecipe {
  static constexpr int kMixed = -1;

  /// The channel that it repeats, or kMixed.
  int source = kMixed;

  /// For the source's first three channels, and then a constant.
  std::array<float, 4> weights{};
};

ChannelRecipe channelRecipe(const ImageView& source, PixelFormat target, int channel);

}  // namespace linnet::image
