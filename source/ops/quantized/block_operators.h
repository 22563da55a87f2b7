/// The operators that take weights in one of GGUF's block formats, exactly as a file stores them: a
/// uint8 matrix with the blocks of one row in each of its rows. The attribute `format` names it.
#pragma once

#include <string_view>

#include "base/block_format.h"
#include "graph/attributes.h"

namespace linnet {

/// (x, weights): float32 [..., depth] times the transposed weights, as [..., rows]. It may round
/// each 32 values of x to 8 bits.
inline constexpr std::string_view kBlockQuantizedMatMul = "linnet.BlockQuantizedMatMul";

/// (weights, indices): those rows, as float32 [indices..., depth].
inline constexpr std::string_view kBlockQuantizedGather = "linnet.BlockQuantizedGather";

/// Refuses a format that is not one of kBlockFormats.
const BlockTraits& blockTraitsOf(const Attributes& attributes);

}  // namespace linnet
