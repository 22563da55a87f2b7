/// DequantizePacked: GGUF's blocks, an element at a time. It is nearly always given a weight, and
/// so runs once.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "backend/cpu/creator_registry.h"
#include "base/half.h"
#include "ops/quantized/packing.h"

namespace linnet::cpu {
namespace {

/// What the 4-bit codes of IQ4_NL and IQ4_XS stand for.
constexpr std::array<int8_t, 16> kNonLinearLevels{-127, -104, -83, -65, -49, -35, -22, -10,
                                                  1,    13,   25,  38,  53,  69,  89,  113};

/// Twice the values of a 4-bit float, E2M1. Its scales are halved to match.
constexpr std::array<int8_t, 16> kDoubledFloat4{0, 1,  2,  3,  4,  6,  8,  12,
                                                0, -1, -2, -3, -4, -6, -8, -12};

class PackedBlock {
 public:
  explicit PackedBlock(const uint8_t* bytes) : bytes_(bytes) {}

  float element(PackedFormat::Kind kind, int index) const;

 private:
  template <typename T>
  T read(int offset) const {
    T value;
    std::memcpy(&value, bytes_ + offset, sizeof(value));
    return value;
  }

  float half(int offset) const { return toFloat(read<Float16>(offset)); }

  /// Field `index` of those from `offset` on. They are stored in spans of `width` bytes: first the
  /// lowest `bits` bits of each byte of a span, then the next bits of each, and so on.
  int field(int offset, int bits, int width, int index) const {
    const int perSpan = width * 8 / bits;
    const int byte = bytes_[offset + index / perSpan * width + index % width];
    return byte >> (index % perSpan / width * bits) & ((1 << bits) - 1);
  }

  int nibble(int offset, int index) const { return field(offset, 4, 16, index); }

  /// The fifth bits come first, in the order of the elements.
  int fiveBits(int offset, int index) const {
    return nibble(offset + 4, index) | field(offset, 1, 1, index) << 4;
  }

  /// For Q4_K and Q5_K, which have a 6-bit scale and a 6-bit minimum for each 32 elements.
  float withSixBitScales(int code, int index) const {
    const int part = index / 32;
    const auto sixBits = [&](int which) {
      const int shared = bytes_[4 + 4 * which + part % 4];
      return part < 4 ? shared & 63 : (bytes_[8 + part] >> 4 * which & 15) | shared >> 6 << 4;
    };
    return times(times(half(0), sixBits(0)), code) - times(half(2), sixBits(1));
  }

  /// TQ1_0 has five digits of base 3 in a byte, or four in its last ones, as a fraction of 256.
  int ternaryDigit(int index) const {
    constexpr std::array<int, 5> kPowersOfThree{1, 3, 9, 27, 81};
    const int offset = index < 160 ? 0 : index < 240 ? 32 : 48;
    const int width = index < 160 ? 32 : index < 240 ? 16 : 4;
    const int within = index - 5 * offset;
    return (bytes_[offset + within % width] * kPowersOfThree[within / width] & 255) * 3 / 256;
  }

  /// Half of an unsigned 8-bit float, E4M3, whose NaN stands for 0.
  float halvedFloat8(int offset) const {
    const int bits = bytes_[offset];
    const int exponent = bits >> 3 & 15;
    const int mantissa = (bits & 7) + (exponent > 0 ? 8 : 0);
    return bits == 127 ? 0 : std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - 11);
  }

  static float times(float scale, int code) { return scale * static_cast<float>(code); }

  const uint8_t* bytes_;
};

float PackedBlock::element(PackedFormat::Kind kind, int index) const {
  using Kind = PackedFormat::Kind;
  switch (kind) {
    case Kind::kQ4_0:
      return times(half(0), nibble(2, index) - 8);
    case Kind::kQ4_1:
      return times(half(0), nibble(4, index)) + half(2);
    case Kind::kQ5_0:
      return times(half(0), fiveBits(2, index) - 16);
    case Kind::kQ5_1:
      return times(half(0), fiveBits(4, index)) + half(2);
    case Kind::kQ8_0:
      return times(half(0), read<int8_t>(2 + index));
    case Kind::kQ8_1:
      return times(half(0), read<int8_t>(4 + index));
    case Kind::kQ8_K:
      return times(read<float>(0), read<int8_t>(4 + index));
    case Kind::kQ2_K: {
      const int scales = bytes_[index / 16];
      return times(times(half(80), scales & 15), field(16, 2, 32, index)) -
             times(half(82), scales >> 4);
    }
    case Kind::kQ3_K: {
      const int scale = field(96, 4, 8, index / 16) | field(104, 2, 4, index / 16) << 4;
      const int code = field(32, 2, 32, index) | field(0, 1, 32, index) << 2;
      return times(times(half(108), scale - 32), code - 4);
    }
    case Kind::kQ4_K:
      return withSixBitScales(field(16, 4, 32, index), index);
    case Kind::kQ5_K:
      return withSixBitScales(field(48, 4, 32, index) | field(16, 1, 32, index) << 4, index);
    case Kind::kQ6_K: {
      const int code = field(0, 4, 64, index) | field(128, 2, 32, index) << 4;
      return times(times(half(208), read<int8_t>(192 + index / 16)), code - 32);
    }
    case Kind::kIq4Nl:
      return times(half(0), kNonLinearLevels[nibble(2, index)]);
    case Kind::kIq4Xs: {
      const int scale = field(4, 4, 1, index / 32) | field(2, 2, 1, index / 32) << 4;
      return times(times(half(0), scale - 32), kNonLinearLevels[nibble(8, index)]);
    }
    case Kind::kTq1_0:
      return times(half(52), ternaryDigit(index) - 1);
    case Kind::kTq2_0:
      return times(half(64), field(0, 2, 32, index) - 1);
    case Kind::kMxfp4:
      return times(std::ldexp(1.0F, bytes_[0] - 128), kDoubledFloat4[nibble(1, index)]);
    case Kind::kNvfp4:
      return times(halvedFloat8(index / 16), kDoubledFloat4[field(4, 4, 8, index)]);
    case Kind::kQ1_0:
      return times(half(0), 2 * field(2, 1, 1, index) - 1);
    case Kind::kQ2_0:
      break;
  }
  return times(half(0), field(2, 2, 1, index) - 1);
}

Task planDequantizePacked(Context& context) {
  const PackedFormat format = PackedFormat::of(context.attributes());
  const DataType type = context.output(0).type;
  const Loop loop{.count = context.output(0).count() / format.elements,
                  .flopsPerItem = 256.0 * format.elements};
  return [=](const RunContext& run) {
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      for (int64_t item = begin; item < end; ++item) {
        const PackedBlock block(run.input<uint8_t>(0) + item * format.bytes);
        for (int index = 0; index < format.elements; ++index) {
          writeReal(type, run.output(0), item * format.elements + index,
                    block.element(format.kind, index));
        }
      }
    });
  };
}

}  // namespace

void addDequantizePacked(CreatorRegistry& registry) {
  registry.add("DequantizePacked", {.plan = planDequantizePacked});
}

}  // namespace linnet::cpu
