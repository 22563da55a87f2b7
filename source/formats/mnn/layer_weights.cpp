#include "formats/mnn/layer_weights.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "formats/mnn/weight_code.h"

namespace linnet::mnn {
namespace {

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

Reals readScales(const LayerWeights& layer, WeightStore& store) {
  const DataType type = hasHalfScales(*layer.coded) ? kFloat16 : kFloat32;
  const std::span<const std::byte> bytes = layer.scales->bytes();
  store.countCopy(std::ssize(bytes));
  Reals scales(bytes.size() / sizeOf(type));
  for (int64_t index = 0; index < std::ssize(scales); ++index) {
    scales[index] = static_cast<float>(readReal(type, bytes.data(), index));
  }
  return scales;
}

Constant expandSparseFloats(const LayerWeights& layer, const Dims& dims, WeightStore& store) {
  const Reals values = readScales(layer, store);
  const std::span<const std::byte> positions = layer.sparsePositions->bytes();
  require(positions.size() == values.size() * sizeof(uint32_t),
          "its sparse weights and their positions differ in number");
  store.countSparse(byteSize(kFloat32, layer.coded->sparse_count()));
  Reals weights(layer.coded->sparse_count());
  for (int64_t entry = 0; entry < std::ssize(values); ++entry) {
    const int64_t position = readInteger(kUInt32, positions.data(), entry);
    require(position < std::ssize(weights), "a sparse weight is outside their shape");
    weights[position] = values[entry];
  }
  return Constant::of(inferWeightDims(dims, std::ssize(weights)), weights);
}

/// A weight is its integer times its run's scale, plus its run's offset if there are any.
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
  const int64_t runs = std::ssize(scaling.scales);
  require(runs > 0 && integers.count() % runs == 0, "its ", integers.count(),
          " weights cannot share ", runs, " scales");
  const Dims runDims = runs == dims[0] ? dims : Dims{runs, integers.count() / runs};
  ValueId weights = translation.add("DequantizeLinear",
                                    {translation.constant(integers.reshaped(runDims)),
                                     translation.constant(Constant::of({runs}, scaling.scales))},
                                    {{"axis", int64_t{0}}});
  if (!scaling.offsets.empty()) {
    Dims column(runDims.size(), 1);
    column[0] = runs;
    weights = translation.add(
        "Add", {weights, translation.constant(Constant::of(column, scaling.offsets))});
  }
  return runDims == dims
             ? weights
             : translation.add("Reshape",
                               {weights, translation.constant(Constant::ofIntegers(dims))});
}

LayerWeights viewWeights(WeightStore& store, const ExternalPieces& pieces,
                         std::span<const std::byte> floats, std::span<const std::byte> bias,
                         const schema::CodedWeights* coded) {
  if (coded == nullptr) {
    return {store.view(floats, pieces, 0), store.view(bias, pieces, 1)};
  }
  const auto scales =
      hasHalfScales(*coded) ? bytesOf(coded->half_scales()) : bytesOf(coded->scales());
  return {store.view(bytesOf(coded->code()), pieces, 0), store.view(bias, pieces, 2), coded,
          store.view(scales, pieces, 1), store.view(bytesOf(coded->sparse_positions()), pieces, 3)};
}

}  // namespace

LayerWeights LayerWeights::of(const Translation& translation, const schema::Convolution& layer) {
  return viewWeights(translation.store(), {translation.op(), layer.external()},
                     bytesOf(layer.weights()), bytesOf(layer.bias()), layer.coded());
}

LayerWeights LayerWeights::of(const Translation& translation, const schema::InnerProduct& layer) {
  return viewWeights(translation.store(), {translation.op(), nullptr}, bytesOf(layer.weights()),
                     bytesOf(layer.bias()), layer.coded());
}

ValueId LayerWeights::addWeights(Translation& translation, const Dims& dims) const {
  WeightStore& store = translation.store();
  if (coded == nullptr) {
    return translation.constant(shapedWeights(kFloat32, weights, dims));
  }
  if (sparsePositions->size() > 0) {
    return translation.constant(expandSparseFloats(*this, dims, store));
  }
  if (coded->coding() == WeightCoding::Float16) {
    return translation.cast(translation.constant(shapedWeights(kFloat16, weights, dims)), kFloat32);
  }
  requireSupported(!coded->scales_input(),
                   "the obsolete int8 scheme has_scaleInt is not supported");
  return addAffineWeights(translation, integerWeights(store),
                          scalingOf(*coded, readScales(*this, store)), dims);
}

ValueId LayerWeights::addBias(Translation& translation) const {
  return bias->size() == 0 ? kNoValue : translation.constant(floatList(bias));
}

Constant LayerWeights::integerWeights(WeightStore& store) const {
  if (coded->coding() == WeightCoding::Int8) {
    return {kInt8, {std::ssize(*weights)}, weights};
  }
  if (coded->coding() != WeightCoding::Table && coded->coding() != WeightCoding::SparseTable) {
    refuseNumber("the weight coding", coded->coding());
  }
  const std::vector<int8_t> values =
      decodeWeights(*coded, weights->bytes(), readScales(*this, store), store);
  return Constant::of({std::ssize(values)}, values);
}

ValueId addScaledWeights(Translation& translation, const Constant& integers, const Reals& scales,
                         const Dims& dims) {
  return addAffineWeights(translation, integers, {scales, {}}, dims);
}

}  // namespace linnet::mnn
