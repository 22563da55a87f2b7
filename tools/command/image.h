#pragma once

#include <linnet/image.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace linnet::command {

struct Image {
  using Rgba = std::array<uint8_t, 4>;

  ImageSize size;
  std::vector<Rgba> pixels;
};

/// Whether the file begins as a JPEG or a PNG does.
bool isImageFile(std::string_view file);

/// Decodes a JPEG or PNG, and turns it upright.
Image decodeImage(std::string_view file);

/// Lays the image on white paper. The colour of a clear pixel is arbitrary, and must not show.
void removeTransparency(Image& image);

}  // namespace linnet::command
