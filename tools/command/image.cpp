#include "command/image.h"

#include <stb_image.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "command/exif.h"
#include "command/failure.h"

namespace linnet::command {
namespace {

void requireDecoded(bool succeeded) {
  if (!succeeded) {
    const char* const reason = stbi_failure_reason();
    fail(ErrorCode::kBadInput, "the image is cut short, damaged or of an unsupported kind (",
         quote(reason != nullptr ? reason : ""), ")");
  }
}

}  // namespace

bool isImageFile(std::string_view file) {
  return file.starts_with("\xFF\xD8\xFF") || file.starts_with("\x89PNG");
}

Image decodeImage(std::string_view file) {
  constexpr int kChannels = sizeof(Image::Rgba);
  requireOfInput(std::in_range<int>(file.size()), "the image file is over 2 GB");
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> stored(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                            static_cast<int>(file.size()), &width, &height, nullptr, kChannels),
      stbi_image_free);
  requireDecoded(stored != nullptr);

  const Orientation orientation = readOrientation(file);
  Image image{orientation.transpose ? ImageSize{height, width} : ImageSize{width, height},
              std::vector<Image::Rgba>(int64_t{width} * height)};
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t y = orientation.flipRows ? height - 1 - row : row;
      const int64_t x = orientation.flipColumns ? width - 1 - column : column;
      Image::Rgba& pixel = image.pixels[orientation.transpose ? x * height + y : y * width + x];
      std::copy_n(stored.get() + (row * width + column) * kChannels, kChannels, pixel.begin());
    }
  }
  return image;
}

void removeTransparency(Image& image) {
  for (Image::Rgba& pixel : image.pixels) {
    const int alpha = std::exchange(pixel.back(), 255);
    for (uint8_t& sample : pixel) {
      sample = static_cast<uint8_t>(255 - ((255 - sample) * alpha + 127) / 255);
    }
  }
}

}  // namespace linnet::command
