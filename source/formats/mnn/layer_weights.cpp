#include "formats/mnn/layer_weights.h"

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

/// Decodes weights that are stored as indices, of 1 to 8 bits, into a table of int8 values.
/// `scales` are those that go with the code. A sparse code needs them to fill its gaps.
std::vector<int8_t> decodeWeights(const schema::CodedWeights& coded,
                                  std::span<const std::byte> code, std::span<const float> scales,
                                  WeightSource& source) {
  source.countCopy(std::ssize(code));
  CodeReader reader(code);
  const Dims shape = reader.shape(coded.wide_shape());
  if (coded.coding() == schema::WeightCoding::Table) {
    return decodeDense(reader, elementCount(shape));
  }
  source.countSparse(byteSize(kFloat32, elementCount(shape)));
  return decodeSparse(reader, shape, scales);
}

using schema::WeightCoding;

Dims inferWeightDims(Dims dims, int64_t count) {
  int64_t& inferred = *std::find(dims.begin(), dims.end(), -1);
  inferred = 1;
  const int64_t others = elementCount(dims);
  require(others > 0 && count > 0 && count % others == 0, "it has ", count,
          " weights; expected a multiple of ", others);
  inferred = count / others;
  return dims;
}

Constant shapedWeights(DataType type, const BlobPtr& bytes, const Dims& dims) {
  return {type, inferWeightDims(dims, std::ssize(*bytes) / sizeOf(type)), bytes};
}

bool hasHalfScales(const schema::CodedWeights& coded) {
  return coded.scale_storage() == schema::ScaleStorage::Float16;
}

Reals readScales(const LayerWeights& layer, WeightSource& source) {
  const DataType type = hasHalfScales(*layer.coded) ? kFloat16 : kFloat32;
  const std::span<const std::byte> bytes = layer.scales->bytes();
  source.countCopy(std::ssize(bytes));
  Reals scales(bytes.size() / sizeOf(type));
  for (int64_t index = 0; index < std::ssize(scales); ++index) {
    scales[index] = static_cast<float>(readReal(type, bytes.data(), index));
  }
  return scales;
}

Constant expandSparseFloats(const LayerWeights& layer, const Dims& dims, WeightSource& source) {
  const Reals values = readScales(layer, source);
  const std::span<const std::byte> positions = layer.sparsePositions->bytes();
  require(positions.size() == values.size() * sizeof(uint32_t),
          "its sparse weights and their positions differ in number");
  source.countSparse(byteSize(kFloat32, layer.coded->sparse_count()));
  Reals weights(layer.coded->sparse_count());
  for (int64_t entry = 0; entry < std::ssize(values); ++entry) {
    const int64_t position = readInteger(kUInt32, positions.data(), entry);
    require(position < std::ssize(weights), "a sparse weight is outside their shape");
    weights[position] = values[entry];
  }
  return Constant::of(inferWeightDims(dims, std::ssize(weights)), weights);
}

/// A weight is its integer times its block's scale, plus its block's offset if there are any.
struct WeightScaling {
  Reals scales;
  Reals offsets;
};

WeightScaling scalingOf(const schema::CodedWeights& coded, const Reals& stored) {
  constexpr float kSmallestFactor = 1e-6F;
  const bool oldInt8 = coded.coding() == WeightCoding::Int8 && coded.lowest() == 0 &&
                       std::abs(coded.factor()) < kSmallestFactor;
  const float factor = oldInt8 ? 1 : coded.factor();
  WeightScaling scaling;
  if (coded.asymmetric() == 0 && !oldInt8) {
    for (const float scale : stored) {
      scaling.scales.push_back(scale * factor);
    }
    return scaling;
  }
  // Each pair is the weight that the integer `base` stands for, and the scale.
  const auto base =
      static_cast<float>(coded.lowest() == 0 ? INT8_MIN : std::min(coded.lowest(), 0));
  for (size_t pair = 0; pair + 1 < stored.size(); pair += 2) {
    scaling.scales.push_back(stored[pair + 1] * factor);
    scaling.offsets.push_back((stored[pair] - base * stored[pair + 1]) * factor);
  }
  return scaling;
}

ValueId addAffineWeights(Translation& translation, const Constant& integers,
                         const WeightScaling& scaling, const Dims& wanted) {
  const Dims dims = inferWeightDims(wanted, integers.count());
  const int64_t blocks = std::ssize(scaling.scales);
  require(blocks > 0 && integers.count() % blocks == 0, "its ", integers.count(),
          " weights cannot share ", blocks, " scales");
  const Dims blockDims = blocks == dims[0] ? dims : Dims{blocks, integers.count() / blocks};
  ValueId weights = translation.add("DequantizeLinear",
                                    {translation.constant(integers.reshaped(blockDims)),
                                     translation.constant(Constant::of({blocks}, scaling.scales))},
                                    {{"axis", int64_t{0}}});
  if (!scaling.offsets.empty()) {
    Dims column(blockDims.size(), 1);
    column[0] = blocks;
    weights = translation.add(
        "Add", {weights, translation.constant(Constant::of(column, scaling.offsets))});
  }
  return blockDims == dims
             ? weights
             : translation.add("Reshape",
                               {weights, translation.constant(Constant::ofIntegers(dims))});
}

LayerWeights viewWeights(WeightSource& source, const ExternalPieces& pieces,
                         std::span<const std::byte> floats, std::span<const std::byte> bias,
                         const schema::CodedWeights* coded) {
  if (coded == nullptr) {
    return {source.view(floats, pieces, 0), source.view(bias, pieces, 1)};
  }
  const auto scales =
      hasHalfScales(*coded) ? bytesOf(coded->half_scales()) : bytesOf(coded->scales());
  return {source.view(bytesOf(coded->code()), pieces, 0), source.view(bias, pieces, 2), coded,
          source.view(scales, pieces, 1),
          source.view(bytesOf(coded->sparse_positions()), pieces, 3)};
}

}  // namespace

LayerWeights LayerWeights::of(const Translation& translation, const schema::Convolution& layer) {
  return viewWeights(translation.source(), {translation.op(), layer.external()},
                     bytesOf(layer.weights()), bytesOf(layer.bias()), layer.coded());
}

LayerWeights LayerWeights::of(const Translation& translation, const schema::InnerProduct& layer) {
  return viewWeights(translation.source(), {translation.op(), nullptr}, bytesOf(layer.weights()),
                     bytesOf(layer.bias()), layer.coded());
}

ValueId LayerWeights::addWeights(Translation& translation, const Dims& dims) const {
  WeightSource& source = translation.source();
  if (coded == nullptr) {
    return translation.constant(shapedWeights(kFloat32, weights, dims));
  }
  if (sparsePositions->size() > 0) {
    return translation.constant(expandSparseFloats(*this, dims, source));
  }
  if (coded->coding() == WeightCoding::Float16) {
    return translation.cast(translation.constant(shapedWeights(kFloat16, weights, dims)), kFloat32);
  }
  requireSupported(!coded->scales_input(),
                   "the obsolete int8 scheme has_scaleInt is not supported");
  return addAffineWeights(translation, integerWeights(source),
                          scalingOf(*coded, readScales(*this, source)), dims);
}

ValueId LayerWeights::addBias(Translation& translation) const {
  return bias->size() == 0 ? kNoValue : translation.constant(floatList(bias));
}

Constant LayerWeights::integerWeights(WeightSource& source) const {
  if (coded->coding() == WeightCoding::Int8) {
    return {kInt8, {std::ssize(*weights)}, weights};
  }
  if (coded->coding() != WeightCoding::Table && coded->coding() != WeightCoding::SparseTable) {
    refuseNumber("the weight coding", coded->coding());
  }
  const std::vector<int8_t> values =
      decodeWeights(*coded, weights->bytes(), readScales(*this, source), source);
  return Constant::of({std::ssize(values)}, values);
}

ValueId addScaledWeights(Translation& translation, const Constant& integers, const Reals& scales,
                         const Dims& dims) {
  return addAffineWeights(translation, integers, {scales, {}}, dims);
}

}  // namespace linnet::mnn
