#include "command/exif.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace linnet::command {
namespace {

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

/// A segment is a marker of two bytes, and a length of two that counts itself and the content.
std::string_view exifOfJpeg(std::string_view file) {
  constexpr size_t kExifMarker = 0xFFE1;
  constexpr size_t kStartOfScan = 0xFFDA;
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  for (size_t offset = 2; offset < file.size() && unsignedAt(file, offset, 2) != kStartOfScan;) {
    const std::string_view segment = partOf(file, offset + 2, unsignedAt(file, offset + 2, 2));
    if (unsignedAt(file, offset, 2) == kExifMarker && partOf(segment, 2, 6) == kPrefix) {
      return segment.substr(8);
    }
    offset += 2 + segment.size();
  }
  return {};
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

}  // namespace

Orientation readOrientation(std::string_view file) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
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
  const std::string_view tiff = file.starts_with("\xFF") ? exifOfJpeg(file) : exifOfPng(file);
  const bool bigEndian = tiff.starts_with("MM");
  const size_t directory = unsignedAt(tiff, 4, 4, bigEndian);
  for (size_t index = 0; index < unsignedAt(tiff, directory, 2, bigEndian); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (unsignedAt(tiff, entry, 2, bigEndian) == kOrientationTag) {
      const size_t value = unsignedAt(tiff, entry + 8, 2, bigEndian);
      return value >= 1 && value <= kOrientations.size() ? kOrientations[value - 1] : Orientation{};
    }
  }
  return {};
}

}  // namespace linnet::command
