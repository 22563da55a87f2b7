#include "backend/cpu/kernels/coded_panels.h"

#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "base/element_type.h"
#include "base/half.h"

namespace linnet::kernels {
namespace {

using Scaling = BlockCoding::Scaling;

/// The codes of a group, a byte each.
using GroupCodes = std::array<uint32_t, kGroupWords>;

constexpr uint32_t kEachByte = 0x01010101;
constexpr uint32_t kLowNibbles = 0x0F * kEachByte;

/// In the order of BlockFormat.
constexpr std::array<BlockCoding, kBlockFormats.size()> kGgufCodings{{
    {4, Scaling::kHalf},
    {4, Scaling::kHalfAndLeast},
    {5, Scaling::kHalf},
    {5, Scaling::kHalfAndLeast},
    {8, Scaling::kHalf},
    {4, Scaling::kNested},
    {5, Scaling::kNested},
    {6, Scaling::kNestedHalves},
}};

bool isNested(Scaling scaling) {
  return scaling == Scaling::kNested || scaling == Scaling::kNestedHalves;
}

template <typename Field>
Field fieldAt(const uint8_t* bytes) {
  Field field;
  std::memcpy(&field, bytes, sizeof(field));
  return field;
}

/// Walks the lines of a panel, at the entries of one column.
template <typename Byte>
class ColumnCursor {
 public:
  ColumnCursor(Byte* panel, int64_t width, int64_t column)
      : line_(panel), width_(width), column_(column) {}

  template <typename Field>
  void put(Field field) {
    std::memcpy(next(sizeof(field)), &field, sizeof(field));
  }

  template <typename Field>
  Field take() {
    return fieldAt<Field>(reinterpret_cast<const uint8_t*>(next(sizeof(Field))));
  }

 private:
  Byte* next(int64_t bytes) {
    line_ += width_ * bytes;
    return line_ + (column_ - width_) * bytes;
  }

  Byte* line_;
  int64_t width_;
  int64_t column_;
};

using ColumnWriter = ColumnCursor<std::byte>;

/// Four words of low bits, from two halves of a group that each have theirs at `shift` in 16 bytes.
void putNibbles(const uint8_t* first, const uint8_t* second, int shift, ColumnWriter& writer) {
  for (int offset = 0; offset < kGroupLength / 2; offset += 4) {
    writer.put((fieldAt<uint32_t>(first + offset) >> shift & kLowNibbles) |
               (fieldAt<uint32_t>(second + offset) >> shift & kLowNibbles) << 4);
  }
}

/// One word of high bits, from bytes that each have `bits` of them at `shift`.
void putHighBits(const uint8_t* bytes, int bits, int shift, ColumnWriter& writer) {
  const uint32_t mask = ((1U << bits) - 1) * kEachByte;
  uint32_t word = 0;
  for (int place = 0; place < 8; place += bits, bytes += 4) {
    word |= (fieldAt<uint32_t>(bytes) >> shift & mask) << place;
  }
  writer.put(word);
}

void putWords(const uint8_t* bytes, int count, uint32_t flips, ColumnWriter& writer) {
  for (const uint8_t* end = bytes + int64_t{4} * count; bytes < end; bytes += 4) {
    writer.put(fieldAt<uint32_t>(bytes) ^ flips);
  }
}

/// Exchanges the bits of `mask` with those `distance` above them.
uint32_t swapBits(uint32_t word, uint32_t mask, int distance) {
  const uint32_t differing = (word ^ word >> distance) & mask;
  return word ^ differing ^ differing << distance;
}

// Each of these packs one block of a column from GGUF's form, and returns where the next begins.

/// The scale, any least value, any fifth bits in the order of their steps, and the other bits.
const uint8_t* packPlainBlock(const uint8_t* block, BlockCoding coding, ColumnWriter& writer) {
  for (int half = coding.scaling == Scaling::kHalf ? 1 : 2; half > 0; --half, block += 2) {
    writer.put(fieldAt<uint16_t>(block));
  }
  if (coding.bits == 8) {
    putWords(block, kGroupWords, 0x80 * kEachByte, writer);
  } else {
    putWords(block + (coding.bits == 5 ? 4 : 0), 4, 0, writer);
  }
  if (coding.bits == 5) {
    // Bit 4i + b goes to 8b + i. That rotates the five bits of its position, in four exchanges.
    uint32_t word = swapBits(fieldAt<uint32_t>(block), 0x0A0A0A0A, 3);
    word = swapBits(word, 0x00CC00CC, 6);
    word = swapBits(word, 0x0000F0F0, 12);
    writer.put(swapBits(word, 0x0000FF00, 8));
  }
  return block + int64_t{4} * coding.bits;
}

/// Q4_K and Q5_K: d, m, twelve bytes of 6-bit factors, any fifth bits, and the low bits.
const uint8_t* packNestedBlock(const uint8_t* block, BlockCoding coding, ColumnWriter& writer) {
  writer.put(fieldAt<uint16_t>(block));
  writer.put(fieldAt<uint16_t>(block + 2));
  const uint8_t* factors = block + 4;
  const uint8_t* low = block + (coding.bits == 5 ? 48 : 16);
  for (int group = 0; group < 8; ++group) {
    for (int which = 0; which < 2; ++which) {
      const int shared = factors[4 * which + group % 4];
      writer.put(static_cast<uint8_t>(
          group < 4 ? shared & 63 : (factors[4 + group] >> 4 * which & 15) | shared >> 6 << 4));
    }
    const uint8_t* pair = low + int64_t{group} / 2 * kGroupLength;
    putNibbles(pair, pair + 16, group % 2 * 4, writer);
    if (coding.bits == 5) {
      putHighBits(block + 16, 1, group, writer);
    }
  }
  return low + 128;
}

/// Q6_K: the low bits, the high bits, sixteen factors, and d.
const uint8_t* packHalvedBlock(const uint8_t* block, BlockCoding /*coding*/, ColumnWriter& writer) {
  writer.put(fieldAt<uint16_t>(block + 208));
  for (int64_t group = 0; group < 8; ++group) {
    writer.put(block[192 + 2 * group]);
    writer.put(block[193 + 2 * group]);
    const int quarter = static_cast<int>(group % 4);
    const uint8_t* low = block + group / 4 * 64 + group % 2 * kGroupLength;
    const uint8_t* high = block + 128 + group / 4 * kGroupLength;
    putNibbles(low, low + 16, quarter / 2 * 4, writer);
    putHighBits(high, 2, 2 * quarter, writer);
    putHighBits(high + 16, 2, 2 * quarter, writer);
  }
  return block + 210;
}

void packGgufColumn(const Weights& weights, const ProductShape& shape, int64_t column,
                    ColumnWriter writer) {
  const StridedMatrix& values = weights.values;
  const uint8_t* block =
      static_cast<const uint8_t*>(values.data) + values.offset + column * values.columnStride;
  const BlockCoding coding = shape.coding;
  for (int64_t steps = shape.depth, size = shape.blockSize; steps > 0; steps -= size) {
    block = coding.scaling == Scaling::kNested         ? packNestedBlock(block, coding, writer)
            : coding.scaling == Scaling::kNestedHalves ? packHalvedBlock(block, coding, writer)
                                                       : packPlainBlock(block, coding, writer);
  }
}

/// Gives each of four neighbouring nibbles a byte.
uint32_t spreadNibbles(const uint8_t* bytes) {
  const uint32_t pairs = bytes[0] | uint32_t{bytes[1]} << 16;
  return (pairs | pairs << 4) & kLowNibbles;
}

/// From unsigned codes in the order of their steps, with the scales in a matrix of their own.
void packSplitColumn(const Weights& weights, const ProductShape& shape, int64_t column,
                     ColumnWriter writer) {
  const int bits = shape.coding.bits;
  const auto indexIn = [column](const StridedMatrix& matrix, int64_t row) {
    return matrix.offset + row * matrix.depthStride + column * matrix.columnStride;
  };
  const auto byteAt = [bits](const StridedMatrix& matrix, int64_t index) {
    return static_cast<const uint8_t*>(matrix.data) + index * bits / 8;
  };
  const StridedMatrix& scales = weights.blockScales;
  const uint8_t* codes = byteAt(weights.values, indexIn(weights.values, 0));
  for (int64_t first = 0; first < shape.depth; first += shape.blockSize) {
    const int64_t given = first / weights.blockLength;
    const int64_t index = indexIn(scales, given);
    const auto* stored = static_cast<const uint8_t*>(scales.data);
    if (shape.coding.scaling == Scaling::kHalf) {
      writer.put(scales.type == kFloat16 ? fieldAt<Float16>(stored + 2 * index)
                                         : toFloat16(fieldAt<float>(stored + 4 * index)));
    } else {
      writer.put(static_cast<float>(readReal(scales.type, scales.data, index)) *
                 (weights.scales != nullptr ? weights.scales[column] : 1));
    }
    if (shape.coding.scaling == Scaling::kFloatAndZero) {
      const int64_t field = indexIn(weights.blockZeroPoints, given);
      writer.put(static_cast<uint8_t>(*byteAt(weights.blockZeroPoints, field) >> field * bits % 8 &
                                      ((1 << bits) - 1)));
    }
    for (int64_t step = 0; step < shape.blockSize; step += kGroupLength, codes += 4L * bits) {
      if (bits == 8) {
        putWords(codes, kGroupWords, 0, writer);
      }
      for (int offset = 0; bits == 4 && offset < 8; offset += 2) {
        writer.put(spreadNibbles(codes + offset) | spreadNibbles(codes + 8 + offset) << 4);
      }
    }
  }
}

GroupCodes takeCodes(int bits, ColumnCursor<const std::byte>& reader) {
  GroupCodes stored{};
  for (int line = 0; line < bits; ++line) {
    stored[line] = reader.take<uint32_t>();
  }
  GroupCodes codes = stored;
  for (int word = 0, extra = bits - 4; bits < 8 && word < kGroupWords; ++word) {
    const uint32_t high = stored[4 + word * extra / 8] >> word * extra % 8;
    codes[word] = (stored[word % 4] >> word / 4 * 4 & kLowNibbles) |
                  (high & ((1U << extra) - 1) * kEachByte) << 4;
  }
  return codes;
}

}  // namespace

void describeGgufBlocks(BlockFormat format, ProductShape& shape) {
  shape.format = WeightFormat::kCodedBlocks;
  shape.coding = kGgufCodings[static_cast<size_t>(format)];
  shape.blockSize = kBlockFormats[static_cast<size_t>(format)].weights;
}

int64_t codedPanelBytes(const ProductShape& shape, int64_t width) {
  const Scaling scaling = shape.coding.scaling;
  const int64_t header = scaling == Scaling::kHalf || scaling == Scaling::kNestedHalves ? 2
                         : scaling == Scaling::kFloatAndZero                            ? 5
                                                                                        : 4;
  const int64_t group = 4 * shape.coding.bits + (isNested(scaling) ? 2 : 0);
  return (shape.depth / shape.blockSize * header + shape.depth / kGroupLength * group) * width;
}

void packCodedPanel(const Weights& weights, const ProductShape& shape, int64_t columns,
                    int64_t width, std::byte* panel) {
  if (columns < width) {
    std::memset(panel, 0, codedPanelBytes(shape, width));
  }
  const auto packColumn = weights.blockScales.data != nullptr ? packSplitColumn : packGgufColumn;
  for (int64_t column = 0; column < columns; ++column) {
    packColumn(weights, shape, column, {panel, width, column});
  }
}

void unpackCodedColumn(const std::byte* panel, const ProductShape& shape, int64_t width,
                       int64_t column, float* target) {
  const auto [bits, scaling] = shape.coding;
  const bool hasFloat = scaling == Scaling::kFloat || scaling == Scaling::kFloatAndZero;
  const bool hasLeast = scaling == Scaling::kHalfAndLeast || scaling == Scaling::kNested;
  ColumnCursor reader(panel, width, column);
  for (int64_t block = shape.depth / shape.blockSize; block > 0; --block) {
    const float scale = hasFloat ? reader.take<float>() : toFloat(reader.take<Float16>());
    const float least = hasLeast ? toFloat(reader.take<Float16>()) : 0;
    const int zero = scaling == Scaling::kFloatAndZero ? reader.take<uint8_t>()
                     : hasLeast                        ? 0
                                                       : 1 << (bits - 1);
    for (int64_t group = shape.blockSize / kGroupLength; group > 0; --group) {
      const auto first = static_cast<float>(isNested(scaling) ? reader.take<int8_t>() : 1);
      const auto second = static_cast<float>(isNested(scaling) ? reader.take<int8_t>() : 1);
      const float scales[] = {scale * first,
                              scale * (scaling == Scaling::kNestedHalves ? second : first)};
      const float offset = scaling == Scaling::kNested ? -least * second : least;
      const GroupCodes codes = takeCodes(bits, reader);
      for (int step = 0; step < kGroupLength; ++step) {
        const int code = static_cast<int>(codes[step / 4] >> step % 4 * 8 & 0xFF) - zero;
        *target++ = scales[2 * step / kGroupLength] * static_cast<float>(code) + offset;
      }
    }
  }
}

}  // namespace linnet::kernels
