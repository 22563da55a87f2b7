/// Products of floats by 4-bit or 8-bit weights that have a scale and a zero point for each block
/// of their depth.
///
/// A strip holds one vector of columns, block after block. A block is a float scale for each
/// column, a byte of zero point for each, and then vectors with a 32-bit word for each column. A
/// word holds four unsigned 8-bit weights, or eight 4-bit ones: the first four in the low halves of
/// its bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/kernels/quantized.h"

namespace linnet::kernels {

struct BlockStrip {
  /// What a block holds for each column besides its weights.
  static constexpr int64_t kHeaderBytes = sizeof(float) + 1;

  const std::byte* data = nullptr;
  int64_t blocks = 0;
  int64_t blockSize = 0;  ///< A multiple of 8.
  int bits = 4;
};

struct BlockGemmKernels {
  /// Writes the weights as floats: a vector for each step of depth, `stride` floats apart.
  void (*widen)(const BlockStrip& strip, float* output, int64_t stride);

  /// Writes one vector of sums. `input` is padded to whole blocks, and `blockSums` has the sum of
  /// each of them.
  void (*multiplyRow)(const BlockStrip& strip, const float* input, const float* blockSums,
                      float* output);

  /// Adds the bias and the addend to sums and applies the activation. It does not scale them.
  void (*finish)(const float* sums, int64_t stride, const FloatBlock& block);
};

/// Rows of floats as 8-bit integers, with a scale for each run of kRunLength.
struct RoundedRows {
  static constexpr int64_t kRunLength = 32;

  uint8_t* bytes = nullptr;
  float* scales = nullptr;
  int64_t rows = 0;
  int64_t runsPerRow = 0;
};

/// A run of floats as integers within 2^22, which keep about as much of its sum as floats do. Each
/// is sliced into signed digits of base 256, the lowest first.
struct SlicedRun {
  static constexpr int kBits = 22;
  static constexpr int kDigits = 3;

  int8_t digits[kDigits][RoundedRows::kRunLength];
  int32_t sum;
  float scale;
};

/// Products of such runs by 4-bit weights whose blocks are whole runs. The functions are null on a
/// tier where that is no faster than floats.
struct IntegerBlockKernels {
  static constexpr int kPanelStrips = 2;

  /// The size of a panel, for each run of its depth.
  int64_t panelRunBytes = 0;

  void (*round)(const float* input, const RoundedRows& output) = nullptr;

  /// Writes strip number `place` of a panel.
  void (*unpack)(const BlockStrip& strip, int64_t place, std::byte* panel) = nullptr;

  /// Writes kPanelStrips vectors of sums for each row.
  void (*multiply)(const RoundedRows& input, const std::byte* panel, float* sums) = nullptr;

  /// Writes a vector of sums for each of two like strips. `input` is padded to whole blocks.
  void (*multiplySliced)(const BlockStrip& first, const BlockStrip& second, const SlicedRun* input,
                         float* output) = nullptr;
};

}  // namespace linnet::kernels
