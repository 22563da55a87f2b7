/// The layouts of Pack, Unpack and DequantizePacked.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph/attributes.h"
#include "graph/dim.h"

namespace linnet {

/// How Pack and Unpack store codes: `groupSize` of them are the digits of a number in base `radix`,
/// and those numbers follow one another in `groupBits` bits each, lowest first.
struct CodePacking {
  explicit CodePacking(const Attributes& attributes);

  /// How many words of a type hold `codes` codes.
  Dim wordCount(const Dim& codes, DataType word) const;

  int64_t radix = 0;
  int64_t groupSize = 1;
  uint64_t groupLimit = 1;  ///< `radix` to the power of `groupSize`.
  int groupBits = 0;
};

/// One of GGUF's formats, in which each block of elements has its own scales.
struct PackedFormat {
  enum class Kind : uint8_t {
    kQ4_0,
    kQ4_1,
    kQ5_0,
    kQ5_1,
    kQ8_0,
    kQ8_1,
    kQ2_K,
    kQ3_K,
    kQ4_K,
    kQ5_K,
    kQ6_K,
    kQ8_K,
    kIq4Nl,
    kIq4Xs,
    kTq1_0,
    kTq2_0,
    kMxfp4,
    kNvfp4,
    kQ1_0,
    kQ2_0
  };

  /// The format that a DequantizePacked names. Those that need a codebook are refused.
  static const PackedFormat& of(const Attributes& attributes);

  std::string_view name;
  Kind kind;
  int elements;
  int bytes;
};

}  // namespace linnet
