#include "formats/mnn/weight_code.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>

#include "base/arithmetic.h"

namespace linnet::mnn {
namespace {

/// Fields of one width, packed with the most significant bit first.
class BitFields {
 public:
  BitFields(std::span<const std::byte> bytes, int width) : next_(bytes.data()), width_(width) {}

  uint32_t take() {
    for (; heldBits_ < width_; heldBits_ += 8) {
      held_ = held_ << 8 | std::to_integer<uint64_t>(*next_++);
    }
    heldBits_ -= width_;
    return static_cast<uint32_t>(held_ >> heldBits_ & ((uint64_t{1} << width_) - 1));
  }

 private:
  const std::byte* next_;
  int width_;
  uint64_t held_ = 0;
  int heldBits_ = 0;
};

struct SampleTable {
  std::vector<int8_t> values;
  int indexBits;

  int8_t at(uint32_t index) const {
    require(index < values.size(), "its weights are damaged: an index is outside their table");
    return values[index];
  }
};

class CodeReader {
 public:
  explicit CodeReader(std::span<const std::byte> code) : rest_(code) {}

  int64_t number(DataType type) { return readInteger(type, take(sizeOf(type)).data(), 0); }

  /// Exactly `count` may be taken.
  BitFields fields(int64_t count, int width) {
    return {take(ceilDivide(checkedMultiply(count, width), 8)), width};
  }

  Dims shape(bool wide) {
    Dims dims(static_cast<int>(number(kUInt8)), 0);
    require(!dims.empty(), "its weights are damaged: they have no shape");
    for (int64_t& size : dims) {
      size = number(wide ? kUInt32 : kUInt16);
    }
    return dims;
  }

  SampleTable table() {
    constexpr int64_t kFullTable = 256;
    const int64_t stored = number(kUInt8);
    std::vector<int8_t> values(stored == 0 ? kFullTable : stored);
    for (int8_t& value : values) {
      value = static_cast<int8_t>(number(kInt8));
    }
    std::sort(values.begin(), values.end());
    const int indexBits = std::max(1, static_cast<int>(std::bit_width(values.size() - 1)));
    return {std::move(values), indexBits};
  }

 private:
  std::span<const std::byte> take(int64_t size) {
    require(size <= std::ssize(rest_), "its weights are cut short");
    const std::span<const std::byte> bytes = rest_.first(size);
    rest_ = rest_.subspan(size);
    return bytes;
  }

  std::span<const std::byte> rest_;
};

std::vector<int8_t> decodeDense(CodeReader& reader, int64_t count) {
  const SampleTable table = reader.table();
  BitFields indices = reader.fields(count, table.indexBits);
  std::vector<int8_t> weights(count);
  for (int8_t& weight : weights) {
    weight = table.at(indices.take());
  }
  return weights;
}

/// Fills each row with the integer that stands for zero under the row's (lowest, scale) pair.
void fillWithZeroPoints(std::vector<int8_t>& weights, std::span<const float> pairs, int bits) {
  constexpr float kSmallestScale = 1e-6F;
  const size_t rows = pairs.size() / 2;
  for (size_t row = 0; row < rows; ++row) {
    const float scale = pairs[2 * row + 1];
    const float steps = scale > kSmallestScale ? std::round(-pairs[2 * row] / scale) : 0;
    const size_t length = weights.size() / rows;
    std::fill_n(weights.data() + row * length, length,
                saturate<int8_t>(steps - static_cast<float>(1 << (bits - 1))));
  }
}

std::vector<int8_t> decodeSparse(CodeReader& reader, const Dims& shape,
                                 std::span<const float> scales) {
  const int64_t entries = reader.number(kUInt32);
  const auto stepBits = static_cast<int>(reader.number(kUInt8));
  require(stepBits <= 32, "its weights are damaged: their steps have ", stepBits, " bits");
  BitFields steps = reader.fields(entries, stepBits);
  const SampleTable table = reader.table();
  BitFields indices = reader.fields(entries, table.indexBits);
  std::vector<int8_t> weights(elementCount(shape));
  if (std::ssize(scales) == 2 * shape[0]) {
    fillWithZeroPoints(weights, scales, table.indexBits);
  }
  size_t position = 0;
  for (int64_t entry = 0; entry < entries; ++entry) {
    position += steps.take();
    require(position < weights.size(), "its weights are damaged: an entry is outside their shape");
    weights[position] = table.at(indices.take());
  }
  return weights;
}

}  // namespace

std::vector<int8_t> decodeWeights(const schema::CodedWeights& coded,
                                  std::span<const std::byte> code, std::span<const float> scales,
                                  WeightStore& store) {
  store.countCopy(std::ssize(code));
  CodeReader reader(code);
  const Dims shape = reader.shape(coded.wide_shape());
  if (coded.coding() == schema::WeightCoding::Table) {
    return decodeDense(reader, elementCount(shape));
  }
  store.countSparse(byteSize(kFloat32, elementCount(shape)));
  return decodeSparse(reader, shape, scales);
}

}  // namespace linnet::mnn
