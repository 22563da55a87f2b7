#include "backend/cpu/ops/quantized/block_weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// A source of a PackRequest, read as a matrix of depth by columns.
class StridedMatrix {
 public:
  StridedMatrix(const Constant& constant, std::span<const int64_t> strides)
      : type_(constant.type()),
        bytes_(reinterpret_cast<const uint8_t*>(constant.blob()->address())),
        isSigned_(constant.type() == kInt4 || constant.type() == kInt8),
        depthStride_(strides[0]),
        columnStride_(strides[1]) {}

  float real(int64_t step, int64_t column) const {
    return static_cast<float>(
        readReal(type_, bytes_, step * depthStride_ + column * columnStride_));
  }

  /// An integer of `bits` bits, raised by half its range if it is signed.
  uint32_t field(int64_t step, int64_t column, int bits) const {
    const int64_t bit = (step * depthStride_ + column * columnStride_) * bits;
    const uint32_t middle = 1U << (bits - 1);
    return (bytes_[bit >> 3] >> (bit & 7) & (2 * middle - 1)) ^ (isSigned_ ? middle : 0);
  }

 private:
  DataType type_;
  const uint8_t* bytes_;
  bool isSigned_;
  int64_t depthStride_;
  int64_t columnStride_;
};

struct StripPacker {
  void operator()(std::byte* packed, int64_t strip) const;
  uint32_t wordAt(int64_t firstStep, int64_t column) const;

  kernels::BlockStrip shape;
  int64_t lanes;
  int64_t blockBytes;
  int64_t depth;
  int64_t columns;
  int64_t givenBlockSize;
  StridedMatrix weights;
  StridedMatrix scales;
  std::optional<StridedMatrix> zeroPoints{};
  std::optional<Constant> columnFactors{};
};

uint32_t StripPacker::wordAt(int64_t firstStep, int64_t column) const {
  const int64_t fields = std::min<int64_t>(32 / shape.bits, depth - firstStep);
  uint32_t word = 0;
  for (int64_t field = 0; field < fields; ++field) {
    word |= weights.field(firstStep + field, column, shape.bits) << ((field & 3) * 8 + (field & 4));
  }
  return word;
}

void StripPacker::operator()(std::byte* packed, int64_t strip) const {
  constexpr int64_t kWordBytes = sizeof(uint32_t);
  std::byte* block = packed + strip * shape.blocks * blockBytes;
  std::memset(block, 0, shape.blocks * blockBytes);
  for (int64_t first = 0; first < depth; first += shape.blockSize, block += blockBytes) {
    const int64_t given = first / givenBlockSize;
    for (int64_t lane = 0; lane < std::min(lanes, columns - strip * lanes); ++lane) {
      const int64_t column = strip * lanes + lane;
      const float scale = scales.real(given, column) *
                          static_cast<float>(columnFactors ? columnFactors->real(column) : 1);
      std::memcpy(block + lane * sizeof(scale), &scale, sizeof(scale));
      block[lanes * sizeof(scale) + lane] = static_cast<std::byte>(
          zeroPoints ? zeroPoints->field(given, column, shape.bits) : 1U << (shape.bits - 1));
      std::byte* target = block + lanes * kernels::BlockStrip::kHeaderBytes + lane * kWordBytes;
      for (int64_t step = 0; step < shape.blockSize; step += 32 / shape.bits) {
        const uint32_t word = wordAt(first + step, column);
        std::memcpy(target, &word, sizeof(word));
        target += lanes * kWordBytes;
      }
    }
  }
}

}  // namespace

BlockWeights::BlockWeights(Context& context) {
  // Longer blocks would save little memory, and pad the depth by more.
  constexpr int64_t kLongestBlock = 128;
  const Attributes& attributes = context.attributes();
  const int64_t lanes = context.kernels().lanes;
  const int64_t depth = attributes.integer("depth");
  const int64_t columns = attributes.integer("columns");
  const int64_t givenBlockSize = attributes.integer("block_size");
  shape_.bits = static_cast<int>(attributes.integer("bits"));
  shape_.blockSize = givenBlockSize >= depth
                         ? std::min(roundUp(depth, kernels::RoundedRows::kRunLength), kLongestBlock)
                         : std::gcd(givenBlockSize, kLongestBlock);
  shape_.blocks = ceilDivide(depth, shape_.blockSize);
  stripCount_ = ceilDivide(columns, lanes);
  blockBytes_ = lanes * (kernels::BlockStrip::kHeaderBytes + shape_.blockSize * shape_.bits / 8);

  PackRequest request{.sources = {},
                      .recipe = concat("blocks ", lanes, " ", depth, "x", columns, " of ",
                                       givenBlockSize, " bits ", shape_.bits),
                      .bytes = checkedMultiply(stripCount_, stripBytes()),
                      .pieces = stripCount_,
                      .fill = {}};
  const auto take = [&](int input, const char* strides) {
    const Constant& constant = *context.takeConstant(input);
    request.sources.push_back(constant.blob());
    request.recipe +=
        concat(" ", strides, " ", constant.type(), Dims(attributes.integers(strides)));
    return StridedMatrix(constant, attributes.integers(strides));
  };
  StripPacker packer{.shape = shape_,
                     .lanes = lanes,
                     .blockBytes = blockBytes_,
                     .depth = depth,
                     .columns = columns,
                     .givenBlockSize = givenBlockSize,
                     .weights = take(kProductWeights, "weight_strides"),
                     .scales = take(kBlockScales, "scale_strides")};
  if (context.hasInput(kBlockZeroPoints)) {
    packer.zeroPoints = take(kBlockZeroPoints, "zero_point_strides");
  }
  if (const Constant* factors = context.takeConstant(kProductScale)) {
    request.sources.push_back(factors->blob());
    packer.columnFactors = *factors;
  }
  request.fill = std::move(packer);
  packed_ = context.pack(std::move(request));
}

kernels::BlockStrip BlockWeights::strip(int64_t index, int64_t first, int64_t count) const {
  kernels::BlockStrip part = shape_;
  part.data = packed_->data<std::byte>() + index * stripBytes() + first * blockBytes_;
  part.blocks = std::min(count, shape_.blocks - first);
  return part;
}

}  // namespace linnet::cpu
