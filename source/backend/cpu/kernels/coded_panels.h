/// Panels of quantised weights for rows that are rounded to bytes: those of GGUF's formats, and of
/// MatMulNBits at accuracy level 4. They keep the codes and scales as they were given, at their own
/// widths, and only rearrange them so that a vector holds one word from each of some columns.
///
/// A panel is its blocks in order of depth, and is read as a single stream. A block is a header and
/// then its *groups*, of 32 steps each. Every field is a *line*, with an entry for each column.
///
/// | Scaling        | Header                | Before each group's codes | Weight                  |
/// |----------------|-----------------------|---------------------------|-------------------------|
/// | kHalf          | fp16 d                |                           | d (code - middle)       |
/// | kHalfAndLeast  | fp16 d, fp16 m        |                           | d code + m              |
/// | kFloat         | float d               |                           | d (code - middle)       |
/// | kFloatAndZero  | float d, byte z       |                           | d (code - z)            |
/// | kNested        | fp16 d, fp16 m        | byte s, byte t            | d s code - m t          |
/// | kNestedHalves  | fp16 d                | an int8 s for each half   | d s (code - middle)     |
///
/// Codes are unsigned, and a group has as many lines of 32-bit words as they have bits. Once they
/// are widened to bytes, word i holds steps 4i to 4i + 3, and that is how 8-bit codes are stored.
/// Otherwise the first four lines have the low four bits: of word i in the low half of each byte,
/// and of word i + 4 in the high half. The bits above those follow, again within their own byte,
/// with word 0's lowest.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/product.h"
#include "base/block_format.h"

namespace linnet::kernels {

inline constexpr int kGroupLength = 32;
inline constexpr int kGroupWords = kGroupLength / 4;

/// Sets the format, the coding and the block size for one of GGUF's formats. Its Weights are just
/// `values`, with a column stride that counts bytes.
void describeGgufBlocks(BlockFormat format, ProductShape& shape);

// A panel is always `width` columns wide, however few of them are used.

int64_t codedPanelBytes(const ProductShape& shape, int64_t width);

void packCodedPanel(const Weights& weights, const ProductShape& shape, int64_t columns,
                    int64_t width, std::byte* panel);

/// Gives the weights of one column, exactly.
void unpackCodedColumn(const std::byte* panel, const ProductShape& shape, int64_t width,
                       int64_t column, float* target);

}  // namespace linnet::kernels
