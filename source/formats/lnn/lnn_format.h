/// A `.lnn` file is a size-prefixed FlatBuffer, zeros up to a multiple of 64 bytes, and the
/// weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "formats/model_file.h"

namespace linnet::lnn {

/// The version that is written, and the newest that can be read. Version 1 could hold attributes
/// that meant nothing: see migration.h.
inline constexpr uint32_t kFormatVersion = 2;

/// The oldest opset that any file has. What newer ones change is in opset_changes.h.
inline constexpr uint32_t kFirstOpset = 27;

/// Of the weights within the file, and of each blob within them.
inline constexpr int64_t kWeightAlignment = 64;

bool isLnnFile(std::span<const std::byte> bytes);

/// Reads a file for which isLnnFile holds. The graph has yet to be validated.
ModelFile readLnn(const BlobPtr& file, const OperatorRegistry& registry);

}  // namespace linnet::lnn
