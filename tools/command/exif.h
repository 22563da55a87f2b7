#pragma once

#include <string_view>

namespace linnet::command {

/// How to show stored pixels upright: flip them, and then swap the axes.
struct Orientation {
  bool flipColumns = false;
  bool flipRows = false;
  bool transpose = false;
};

/// What the Exif data of a JPEG or PNG file says. Missing or damaged data means upright.
Orientation readOrientation(std::string_view file);

}  // namespace linnet::command
