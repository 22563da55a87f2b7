/// What a file's keys say about its decoder.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/gguf/header.h"

namespace linnet::gguf {

/// All that tells one supported architecture from another.
struct Architecture {
  std::string_view name;

  /// A rotated pair is two neighbours, or else an element from each half. llama.cpp's converter
  /// reorders the rows of a Llama's Q and K to get the first.
  bool interleavesPairs;

  /// Each head of Q and K has an RMS norm before it is rotated.
  bool normalizesHeads;
};

struct Rotation {
  /// For each pair of a head that turns, in radians per position.
  std::vector<double> frequencies{};

  /// Multiplies the sines and cosines.
  double amplitude = 1;
};

struct Hyperparameters {
  Architecture architecture{};
  int64_t layers = 0;
  int64_t width = 0;
  int64_t feedForwardWidth = 0;
  int64_t heads = 0;
  int64_t kvHeads = 0;
  int64_t keySize = 0;  ///< Of one head.
  int64_t valueSize = 0;
  float epsilon = 0;
  Rotation rotation{};
};

/// Refuses a file that is not a whole model of a supported architecture, and any key of that
/// architecture which might change the result and is not honoured.
Hyperparameters readHyperparameters(const Header& header);

}  // namespace linnet::gguf
