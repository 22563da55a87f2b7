/// A GGUF file holds no graph, only the name of an architecture, its sizes and its weights. The
/// reader builds the float32 decoder that they stand for, which docs/formats.md describes.
#pragma once

#include <cstddef>
#include <span>

#include "formats/model_file.h"

namespace linnet::gguf {

bool isGgufFile(std::span<const std::byte> bytes);

/// Reads a file for which isGgufFile holds. The graph has yet to be validated.
ModelFile readGguf(const BlobPtr& file, const OperatorRegistry& registry);

}  // namespace linnet::gguf
