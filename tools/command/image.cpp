#include "command/image.h"

#include <stb_image.h>
#include <stb_image_resize.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <new>
#include <utility>

#include "command/exif.h"
#include "command/failure.h"

namespace linnet::command {
namespace {

/// stb counts bytes in an int, and a pixel takes up to 8 of them here and 16 when resized.
constexpr int64_t kMostPixels = std::numeric_limits<int>::max() / 16;

Image blankImage(int width, int height, int channels) {
  const int64_t pixels = int64_t{width} * height;
  requireOfInput(pixels <= kMostPixels, "an image of ", width, "x", height,
                 " is too large; the limit is ", kMostPixels, " pixels");
  return {width, height, channels, std::vector<float>(pixels * channels)};
}

void requireDecoded(bool succeeded) {
  if (!succeeded) {
    const char* const reason = stbi_failure_reason();
    fail(ErrorCode::kBadInput, "the image is cut short, damaged or of an unsupported kind (",
         quote(reason != nullptr ? reason : ""), ")");
  }
}

void convertPixel(const uint16_t* rgba, int channels, float* target) {
  const auto value = [&](int channel) { return static_cast<float>(rgba[channel]) / 65535; };
  const auto overWhite = [&](float colour) { return colour * value(3) + (1 - value(3)); };
  if (channels == 1) {
    // The luma of ITU-R BT.601, arranged so that a grey pixel keeps its exact value.
    const float green = value(1);
    *target = overWhite(green + 0.299F * (value(0) - green) + 0.114F * (value(2) - green));
    return;
  }
  for (int channel = 0; channel < channels; ++channel) {
    target[channel] = channels == 4 ? value(channel) : overWhite(value(channel));
  }
}

}  // namespace

bool isImageFile(std::string_view file) {
  return file.starts_with("\xFF\xD8\xFF") || file.starts_with("\x89PNG");
}

Image decodeImage(std::string_view file, int channels) {
  requireOfInput(std::in_range<int>(file.size()), "the image file is over 2 GB");
  const auto* const bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  int storedChannels = 0;
  requireDecoded(stbi_info_from_memory(bytes, size, &width, &height, &storedChannels) != 0);
  const Orientation orientation = readOrientation(file);
  Image image = blankImage(width, height, channels);
  if (orientation.transpose) {
    std::swap(image.width, image.height);
  }

  const std::unique_ptr<uint16_t, void (*)(void*)> stored(
      stbi_load_16_from_memory(bytes, size, &width, &height, &storedChannels, 4), stbi_image_free);
  requireDecoded(stored != nullptr);
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t y = orientation.flipRows ? height - 1 - row : row;
      const int64_t x = orientation.flipColumns ? width - 1 - column : column;
      const int64_t pixel = orientation.transpose ? x * height + y : y * width + x;
      convertPixel(stored.get() + (row * width + column) * 4, channels,
                   &image.values[pixel * channels]);
    }
  }
  return image;
}

Image resizeImage(Image image, int width, int height) {
  if (image.width == width && image.height == height) {
    return image;
  }
  Image resized = blankImage(width, height, image.channels);
  const int alphaChannel = image.channels == 4 ? 3 : STBIR_ALPHA_CHANNEL_NONE;
  if (stbir_resize_float_generic(image.values.data(), image.width, image.height, 0,
                                 resized.values.data(), width, height, 0, image.channels,
                                 alphaChannel, 0, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE,
                                 STBIR_COLORSPACE_LINEAR, nullptr) == 0) {
    throw std::bad_alloc();
  }
  return resized;
}

}  // namespace linnet::command
