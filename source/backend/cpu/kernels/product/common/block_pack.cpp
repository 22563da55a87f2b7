#include "backend/cpu/kernels/product/block_weights.h"
#include "base/element_type.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

constexpr int64_t kLongestBlock = 128;

HWY_INLINE int64_t indexIn(const StridedMatrix& matrix, int64_t row, int64_t column) {
  return matrix.offset + row * matrix.depthStride + column * matrix.columnStride;
}

/// An integer of `bits` bits, raised by half its range if it is signed.
HWY_INLINE uint32_t fieldOf(const StridedMatrix& matrix, int64_t row, int64_t column,
                            int64_t bits) {
  const int64_t bit = indexIn(matrix, row, column) * bits;
  const uint32_t middle = 1U << (bits - 1);
  const bool isSigned = matrix.type == kInt4 || matrix.type == kInt8;
  const uint8_t byte = static_cast<const uint8_t*>(matrix.data)[bit >> 3];
  return (byte >> (bit & 7) & (2 * middle - 1)) ^ (isSigned ? middle : 0);
}

/// Writes one column's lane of the block that begins at step `first`.
void packBlockLane(const Weights& weights, const ProductShape& shape, int64_t first, int64_t column,
                   std::byte* block) {
  constexpr int64_t kWordBytes = sizeof(uint32_t);
  const int64_t bits = bitsOfBlocks(shape);
  const int64_t lane = column % kLanes;
  const int64_t given = first / weights.blockLength;
  const StridedMatrix& scales = weights.blockScales;
  const float scale =
      static_cast<float>(readReal(scales.type, scales.data, indexIn(scales, given, column))) *
      (weights.scales != nullptr ? weights.scales[column] : 1);
  __builtin_memcpy(block + lane * kWordBytes, &scale, sizeof(scale));
  block[kByteLanes + lane] =
      static_cast<std::byte>(weights.blockZeroPoints.data != nullptr
                                 ? fieldOf(weights.blockZeroPoints, given, column, bits)
                                 : 1U << (bits - 1));
  const StridedMatrix values = weights.values;
  const int64_t end = HWY_MIN(first + shape.blockSize, shape.depth);
  std::byte* target = block + kByteLanes + kLanes + lane * kWordBytes;
  for (int64_t step = first; step < end; step += 32 / bits, target += kByteLanes) {
    uint32_t word = 0;
    for (int64_t field = 0; field < HWY_MIN(32 / bits, end - step); ++field) {
      word |= fieldOf(values, step + field, column, bits) << ((field & 3) * 8 + (field & 4));
    }
    __builtin_memcpy(target, &word, sizeof(word));
  }
}

template <int kBits>
void unpackFields(const std::byte* panel, const ProductShape& shape, int64_t width,
                  int64_t firstStep, int64_t steps, float* target) {
  constexpr int kFields = 32 / kBits;
  const Ints mask = hn::Set(kInts, (1 << kBits) - 1);
  const int64_t blockSize = shape.blockSize;
  for (int64_t column = 0; column < width; column += kLanes) {
    BlockReader reader(panel, shape, column / kLanes, firstStep / blockSize);
    float* output = target + column;
    for (int64_t first = 0; first < steps; first += blockSize) {
      const Vector scale = reader.scales();
      const Ints zeroPoint = reader.zeroPoints();
      for (int64_t step = 0; step < blockSize; step += kFields, output += kFields * width) {
        const Ints words = reader.words();
        unroll<kFields>([&](auto field) LINNET_INLINE {
          const Ints weight = hn::And(hn::ShiftRight<kBits* decltype(field)::value>(words), mask);
          store(hn::Mul(toFloats(hn::Sub(weight, zeroPoint)), scale),
                output + stepOfField(kBits, field) * width);
        });
      }
    }
  }
}

/// Whether a row holds an infinity, a NaN, or a value that dwarfs most others, or lies near an end
/// of the float range. Magnitudes are ordered as their bits are, with NaN last.
bool holdsOutlier(const float* row, int64_t count) {
  constexpr int32_t kDwarfingRatio = 14 << 23;  // 2^14, as a difference of exponents.
  constexpr auto kHuge = __builtin_bit_cast(int32_t, 0x1p100F);
  constexpr auto kTiny = __builtin_bit_cast(int32_t, 0x1p-100F);
  const auto sizesAt = [&](int64_t index) LINNET_INLINE {
    return hn::BitCast(kInts, hn::Abs(loadFirst(row + index, HWY_MIN(count - index, kLanes))));
  };
  Ints most = hn::Zero(kInts);
  for (int64_t index = 0; index < count; index += kLanes) {
    most = hn::Max(most, sizesAt(index));
  }
  const int32_t largest = hn::GetLane(hn::MaxOfLanes(kInts, most));
  const Ints dwarfed = hn::Set(kInts, HWY_MAX(largest - kDwarfingRatio - 1, 0));
  size_t near = 0;
  size_t nonZero = 0;
  for (int64_t index = 0; index < count; index += kLanes) {
    near += hn::CountTrue(kInts, hn::Gt(sizesAt(index), dwarfed));
    nonZero += hn::CountTrue(kInts, hn::Gt(sizesAt(index), hn::Zero(kInts)));
  }
  return largest > kHuge || (largest > 0 && largest < kTiny) || 2 * near < nonZero;
}

}  // namespace

int64_t blockPanelBytes(const ProductShape& shape, int64_t width) {
  return width / kLanes * blockCount(shape) * blockBytes(shape);
}

void packBlocks(const Weights& weights, const ProductShape& shape, int64_t columns,
                std::byte* panel) {
  __builtin_memset(panel, 0, blockPanelBytes(shape, wholeSteps(columns, kLanes)));
  for (int64_t firstColumn = 0; firstColumn < columns; firstColumn += kLanes) {
    for (int64_t first = 0; first < shape.depth; first += shape.blockSize) {
      for (int64_t column = firstColumn; column < HWY_MIN(firstColumn + kLanes, columns);
           ++column) {
        packBlockLane(weights, shape, first, column, panel);
      }
      panel += blockBytes(shape);
    }
  }
}

void unpackBlocks(const std::byte* panel, const ProductShape& shape, int64_t width,
                  int64_t firstStep, int64_t steps, float* target) {
  const auto unpack = bitsOfBlocks(shape) == 4 ? unpackFields<4> : unpackFields<8>;
  unpack(panel, shape, width, firstStep, steps, target);
}

const float* copyAndJudgeRow(const float* row, const ProductShape& shape, std::byte* prepared) {
  float* copy = reinterpret_cast<float*>(prepared) + kLanes;
  const int64_t padding = blockCount(shape) * shape.blockSize - shape.depth;
  __builtin_memcpy(copy, row, shape.depth * sizeof(float));
  __builtin_memset(copy + shape.depth, 0, padding * sizeof(float));
  *prepared = static_cast<std::byte>(holdsOutlier(row, shape.depth));
  return copy;
}

void multiplyOutlierRow(const Product& product, const std::byte* prepared, float* sums) {
  const ProductShape& shape = *product.shape;
  const float* row = floatsAt(prepared) + kLanes;
  const int64_t width = product.width;
  float block[kLongestBlock * kBlockPanelWidth];
  for (int64_t first = 0; first < shape.depth; first += shape.blockSize) {
    unpackBlocks(product.weights, shape, width, first, shape.blockSize, block);
    for (int64_t column = 0; column < width; column += kLanes) {
      Vector sum = first > 0 ? load(sums + column) : zero();
      for (int64_t step = 0; step < HWY_MIN(shape.blockSize, shape.depth - first); ++step) {
        sum = hn::MulAdd(splat(row[first + step]), load(block + step * width + column), sum);
      }
      store(sum, sums + column);
    }
  }
}

}  // namespace linnet::kernels::LINNET_BUILD
