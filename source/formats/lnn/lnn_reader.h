#pragma once

#include <cstddef>
#include <span>

#include "formats/model_file.h"

namespace linnet::lnn {

bool isLnnFile(std::span<const std::byte> bytes);

/// Reads a file for which isLnnFile holds. The graph has yet to be validated.
ModelFile readLnn(const BlobPtr& file, const OperatorRegistry& registry);

}  // namespace linnet::lnn
