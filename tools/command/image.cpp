#include "command/image.h"

#include <stb_image.h>

#include <algorithm>
#include <limits>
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

const stbi_uc* bytesOf(std::string_view file) {
  return reinterpret_cast<const stbi_uc*>(file.data());
}

int lengthOf(std::string_view file) {
  requireOfInput(std::in_range<int>(file.size()), "the image file is over 2 GB");
  return static_cast<int>(file.size());
}

template <typename Sample>
Sample* loadRgba(std::string_view file, int& width, int& height) {
  if constexpr (sizeof(Sample) == 1) {
    return stbi_load_from_memory(bytesOf(file), lengthOf(file), &width, &height, nullptr,
                                 STBI_rgb_alpha);
  } else {
    return stbi_load_16_from_memory(bytesOf(file), lengthOf(file), &width, &height, nullptr,
                                    STBI_rgb_alpha);
  }
}

template <typename Sample>
void layOnWhite(std::array<Sample, 4>& pixel) {
  constexpr uint32_t kWhite = std::numeric_limits<Sample>::max();
  const uint32_t alpha = std::exchange(pixel.back(), kWhite);
  for (Sample& sample : pixel) {
    sample = static_cast<Sample>(kWhite - ((kWhite - sample) * alpha + kWhite / 2) / kWhite);
  }
}

}  // namespace

bool isImageFile(std::string_view file) {
  return file.starts_with("\xFF\xD8\xFF") || file.starts_with("\x89PNG");
}

bool has16BitSamples(std::string_view file) {
  return stbi_is_16_bit_from_memory(bytesOf(file), lengthOf(file)) != 0;
}

template <typename Sample>
Image<Sample> decodeImage(std::string_view file, bool keepsAlpha) {
  int width = 0;
  int height = 0;
  const std::unique_ptr<Sample, void (*)(void*)> stored(loadRgba<Sample>(file, width, height),
                                                        stbi_image_free);
  requireDecoded(stored != nullptr);

  const Orientation orientation = readOrientation(file);
  Image<Sample> image{orientation.transpose ? ImageSize{height, width} : ImageSize{width, height},
                      {}};
  image.pixels.resize(int64_t{width} * height);
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t y = orientation.flipRows ? height - 1 - row : row;
      const int64_t x = orientation.flipColumns ? width - 1 - column : column;
      auto& pixel = image.pixels[orientation.transpose ? x * height + y : y * width + x];
      std::copy_n(stored.get() + (row * width + column) * pixel.size(), pixel.size(),
                  pixel.begin());
      if (!keepsAlpha) {
        layOnWhite(pixel);
      }
    }
  }
  return image;
}

template Image<uint8_t> decodeImage(std::string_view file, bool keepsAlpha);
template Image<uint16_t> decodeImage(std::string_view file, bool keepsAlpha);

}  // namespace linnet::command
