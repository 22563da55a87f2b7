#pragma once

#include <string_view>

#include "base/blob.h"

namespace linnet::command {

/// A file's bytes as characters, valid while the blob lives.
inline std::string_view textOf(const Blob& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

}  // namespace linnet::command
