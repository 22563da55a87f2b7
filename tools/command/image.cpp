#include "command/image.h"

#include <stb_image.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <memory>
#include <utility>

#include "command/failure.h"

namespace linnet::command {
namespace {

/// How to show stored pixels upright: flip them, and then swap the axes.
struct Orientation {
  bool flipColumns = false;
  bool flipRows = false;
  bool transpose = false;
};

/// As much of the range as there is.
std::string_view partOf(std::string_view bytes, size_t offset, size_t count) {
  return bytes.substr(std::min(offset, bytes.size()), count);
}

size_t unsignedAt(std::string_view bytes, size_t offset, size_t width, bool bigEndian = true) {
  const std::string_view digits = partOf(bytes, offset, width);
  size_t value = 0;
  for (size_t index = 0; index < digits.size(); ++index) {
    const char digit = digits[bigEndian ? index : digits.size() - 1 - index];
    value = value << 8 | static_cast<unsigned char>(digit);
  }
  return value;
}

/// Leads the Exif data in a JPEG, followed by a byte of padding. Some programs copy it into a PNG.
constexpr std::string_view kExifName("Exif\0", 5);

std::string_view withoutExifName(std::string_view data) {
  return data.starts_with(kExifName) ? partOf(data, kExifName.size() + 1, data.size()) : data;
}

/// A marker is one or more bytes of 0xFF and a code. Most begin a segment, with a length of two
/// bytes that counts itself and the content. Like decoders, this skips stray bytes between those.
std::string_view exifOfJpeg(std::string_view file) {
  constexpr size_t kExifCode = 0xE1;
  constexpr size_t kStartOfScan = 0xDA;
  const auto standsAlone = [](size_t code) {
    return code <= 0x01 || (code >= 0xD0 && code <= 0xD9);
  };
  for (size_t offset = 0;;) {
    offset = file.find_first_not_of('\xFF', file.find('\xFF', offset));
    const size_t code = unsignedAt(file, offset, 1);
    if (offset == std::string_view::npos || code == kStartOfScan) {
      return {};
    }
    const size_t length = standsAlone(code) ? 0 : unsignedAt(file, offset + 1, 2);
    const std::string_view content = partOf(partOf(file, offset + 1, length), 2, length);
    if (code == kExifCode && content.starts_with(kExifName)) {
      return content;
    }
    offset += 1 + length;
  }
}

/// A chunk is a length, a name, the content and a checksum.
std::string_view exifOfPng(std::string_view file) {
  for (size_t offset = 8; offset < file.size(); offset += 12 + unsignedAt(file, offset, 4)) {
    if (partOf(file, offset + 4, 4) == "eXIf") {
      return partOf(file, offset + 8, unsignedAt(file, offset, 4));
    }
  }
  return {};
}

/// What the Exif data of a JPEG or PNG file says. Missing or damaged data means upright.
Orientation readOrientation(std::string_view file) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  constexpr size_t kLongType = 4;
  constexpr std::array<Orientation, 8> kOrientations = {{
      {},
      {.flipColumns = true},
      {.flipColumns = true, .flipRows = true},
      {.flipRows = true},
      {.transpose = true},
      {.flipRows = true, .transpose = true},
      {.flipColumns = true, .flipRows = true, .transpose = true},
      {.flipColumns = true, .transpose = true},
  }};

  // Exif data is a TIFF file, whose first directory holds the tag.
  const std::string_view tiff =
      withoutExifName(file.starts_with("\xFF") ? exifOfJpeg(file) : exifOfPng(file));
  const bool bigEndian = tiff.starts_with("MM");
  const size_t directory = unsignedAt(tiff, 4, 4, bigEndian);
  for (size_t index = 0; index < unsignedAt(tiff, directory, 2, bigEndian); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (unsignedAt(tiff, entry, 2, bigEndian) == kOrientationTag) {
      // It should have 16 bits, but some cameras write 32.
      const size_t width = unsignedAt(tiff, entry + 2, 2, bigEndian) == kLongType ? 4 : 2;
      const size_t value = unsignedAt(tiff, entry + 8, width, bigEndian);
      return value >= 1 && value <= kOrientations.size() ? kOrientations[value - 1] : Orientation{};
    }
  }
  return {};
}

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
