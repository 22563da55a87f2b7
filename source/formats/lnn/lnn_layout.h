/// A `.lnn` file is a size-prefixed FlatBuffer, zeros up to a multiple of 64 bytes, and the
/// weights.
#pragma once

#include <cstdint>

namespace linnet::lnn {

/// The newest version that can be read. Version 1 is the first.
inline constexpr uint32_t kFormatVersion = 1;

/// The oldest opset that any file has. When a newer one changes an operator, the reader must
/// upgrade the nodes of older files.
inline constexpr uint32_t kFirstOpset = 27;

/// Of the weights within the file, and of each blob within them.
inline constexpr int64_t kWeightAlignment = 64;

}  // namespace linnet::lnn
