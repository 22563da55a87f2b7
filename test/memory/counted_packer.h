#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "memory/packed_weights.h"

namespace linnet::test {

inline BlobPtr randomBlob(size_t bytes, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<uint32_t> words(bytes / sizeof(uint32_t) + 1);
  std::generate(words.begin(), words.end(), std::ref(random));
  return Blob::copyOf(std::as_bytes(std::span(words)).first(bytes));
}

/// Packs a source by swapping its halves, and counts the pieces that it has packed.
struct CountedPacker {
  static constexpr int kPieces = 2;

  PackRequest request(const BlobPtr& source, std::string recipe = "swapped") {
    const int64_t half = std::ssize(*source) / 2;
    const auto fill = [this, source, half](std::byte* packed, int64_t piece) {
      beforePiece();
      std::copy_n(source->address() + (1 - piece) * half, half, packed + piece * half);
      ++pieces;
    };
    return {{source}, std::move(recipe), 2 * half, kPieces, fill};
  }

  static bool isPackingOf(const PackedWeights& weights, const BlobPtr& source) {
    const auto* packed = weights.data<char>();
    const std::string_view bytes(reinterpret_cast<const char*>(source->bytes().data()),
                                 source->bytes().size());
    const size_t half = bytes.size() / 2;
    return bytes.ends_with({packed, half}) && bytes.starts_with({packed + half, half});
  }

  std::atomic<int> pieces = 0;
  std::function<void()> beforePiece = [] {};
};

}  // namespace linnet::test
