#pragma once

#include <linnet/image.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace linnet::command {

/// A sample is a uint8_t or a uint16_t, and runs over its whole range.
template <typename Sample>
struct Image {
  using Rgba = std::array<Sample, 4>;

  ImageSize size;
  std::vector<Rgba> pixels;
};

/// Whether the file begins as a JPEG or a PNG does.
bool isImageFile(std::string_view file);

bool has16BitSamples(std::string_view file);

/// Decodes a JPEG or PNG, and turns it upright. Unless `keepsAlpha`, it is laid on white paper: the
/// colour of a clear pixel is arbitrary, and must not show.
template <typename Sample>
Image<Sample> decodeImage(std::string_view file, bool keepsAlpha);

}  // namespace linnet::command
