/// The forms in which GGUF files store quantised weights. A row is a series of blocks, each with
/// the codes of some weights and the scales that go with them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace linnet {

enum class BlockFormat : uint8_t { kQ4_0, kQ4_1, kQ5_0, kQ5_1, kQ8_0, kQ4_K, kQ5_K, kQ6_K };

struct BlockTraits {
  BlockFormat format;
  std::string_view name;
  int64_t weights;  ///< In a block.
  int64_t bytes;
};

inline constexpr std::array<BlockTraits, 8> kBlockFormats{{
    {BlockFormat::kQ4_0, "Q4_0", 32, 18},
    {BlockFormat::kQ4_1, "Q4_1", 32, 20},
    {BlockFormat::kQ5_0, "Q5_0", 32, 22},
    {BlockFormat::kQ5_1, "Q5_1", 32, 24},
    {BlockFormat::kQ8_0, "Q8_0", 32, 34},
    {BlockFormat::kQ4_K, "Q4_K", 256, 144},
    {BlockFormat::kQ5_K, "Q5_K", 256, 176},
    {BlockFormat::kQ6_K, "Q6_K", 256, 210},
}};

/// Null if there is none of that name.
constexpr const BlockTraits* findBlockFormat(std::string_view name) {
  for (const BlockTraits& traits : kBlockFormats) {
    if (traits.name == name) {
      return &traits;
    }
  }
  return nullptr;
}

}  // namespace linnet
