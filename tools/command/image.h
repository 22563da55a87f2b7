#pragma once

#include <string_view>
#include <vector>

namespace linnet::command {

/// Rows of interleaved channels, with values from 0 to 1.
struct Image {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<float> values;
};

/// Whether the file begins as a JPEG or a PNG does.
bool isImageFile(std::string_view file);

/// Decodes a JPEG or PNG, upright, into 1 (grey), 3 (RGB) or 4 (RGBA) channels. Without an alpha
/// channel to keep it in, transparency shows white.
Image decodeImage(std::string_view file, int channels);

/// Stretches with a triangle filter that widens when shrinking, so that fine detail does not alias.
Image resizeImage(Image image, int width, int height);

}  // namespace linnet::command
