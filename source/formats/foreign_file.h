#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "base/blob.h"

namespace linnet {

/// If the bytes are of a kind that people mistake for a model, what they are and what to do about
/// it, as words that follow "the file is". Otherwise empty. It never matches a real ONNX file.
std::string_view recognizeForeignFile(std::span<const std::byte> bytes);

/// As much of a file's start as it takes to tell its format.
BlobPtr headOf(const Blob& file);

}  // namespace linnet
