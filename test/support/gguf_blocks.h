/// Seeded weights in GGUF's block formats, and the floats that they stand for.
#pragma once

#include <algorithm>
#include <cctype>
#include <cstring>
#include <random>

#include "base/block_format.h"
#include "base/half.h"
#include "support/numbers.h"
#include "support/test_model.h"

namespace linnet::test {

struct GgufBlocks {
  /// Every bit is random, but for the fp16 scales. They keep the weights within a few units, and
  /// some are denormal.
  GgufBlocks(const BlockTraits& traits, int64_t rows, int64_t depth, uint32_t seed)
      : attributes{{"format", std::string(traits.name)}} {
    using enum BlockFormat;
    const int64_t blocks = rows * depth / traits.weights;
    std::vector<uint8_t> stored(blocks * traits.bytes);
    std::ranges::generate(stored, [generator = std::mt19937(seed)]() mutable {
      return static_cast<uint8_t>(generator());
    });
    const bool hasOneScale = traits.format == kQ4_0 || traits.format == kQ5_0 ||
                             traits.format == kQ8_0 || traits.format == kQ6_K;
    const float size = traits.weights > 32 ? 0x1p-11F : 0x1p-6F;
    const std::vector<float> scales = randomFloats(2 * blocks, seed, -size, size);
    for (int64_t block = 0; block < blocks; ++block) {
      const Float16 halves[] = {toFloat16(scales[2 * block]), toFloat16(scales[2 * block + 1])};
      std::memcpy(&stored[block * traits.bytes + (traits.format == kQ6_K ? traits.bytes - 2 : 0)],
                  halves, hasOneScale ? 2 : 4);
    }
    bytes = Constant::of({rows, depth / traits.weights * traits.bytes}, stored);
    reals = realsOf(traits, bytes);
  }

  /// From a decoder that the products do not share.
  static Constant realsOf(const BlockTraits& traits, const Constant& bytes) {
    const Integers shape{bytes.dims()[0], bytes.dims()[1] / traits.bytes * traits.weights};
    std::string name = concat("gguf:", traits.name);
    std::ranges::transform(name, name.begin(), [](char letter) { return std::tolower(letter); });
    return runOperator("DequantizePacked", {bytes.reshaped({bytes.count()})},
                       {{"format", name}, {"shape", shape}});
  }

  Attributes attributes;
  Constant bytes = floats({0}, {});
  Constant reals = bytes;  ///< [rows, depth]
};

/// What a row stands for once each 32 of its values are rounded to bytes.
inline std::vector<float> roundedToBytes(std::vector<float> values) {
  for (auto group = values.begin(); group < values.end(); group += 32) {
    const float largest = std::max(-*std::min_element(group, group + 32),
                                   std::max(*std::max_element(group, group + 32), 1e-30F));
    std::transform(group, group + 32, group, [=](float value) {
      return std::nearbyint(value * (127 / largest)) * largest / 127;
    });
  }
  return values;
}

}  // namespace linnet::test
