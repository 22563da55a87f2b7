/// Translates MNN's products, norms and reductions.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "formats/mnn/layer_weights.h"
#include "formats/mnn/translation.h"

namespace linnet::mnn {
namespace {

/// A list, shaped to broadcast along the channel axis of input 0.
ValueId addPerChannel(Translation& translation, const Constant& list) {
  Dims dims(translation.layout(0) == Layout::Nhwc
                ? 1
                : std::max(translation.rank(translation.input(0)) - 1, 1),
            1);
  dims[0] = list.count();
  return translation.constant(list.reshaped(dims));
}

Constant storedFloats(const Translation& translation, const flatbuffers::Vector<float>* list) {
  return floatList(translation.source().view(bytesOf(list)));
}

/// The first of the axes that are normalised, which run to the last.
int64_t firstNormalizedAxis(const Translation& translation, const schema::LayerNorm& norm) {
  const int rank = translation.rank(translation.input(0));
  if (translation.layout(0) == Layout::Packed) {
    for (int axis = 2; axis < rank; ++axis) {
      requireSupported(translation.size(translation.input(0), axis) == 1,
                       "an NC4HW4 input must have one pixel");
    }
    return 1;
  }
  const Integers axes = axisList(norm.axes());
  const int64_t first = rank - std::ssize(axes);
  for (const int64_t axis : axes) {
    requireSupported(normalizeAxis(axis, rank) >= first, "only the last axes can be normalised");
  }
  return first;
}

ValueId addLayerNorm(Translation& translation, ValueId x, int64_t axis) {
  const auto& norm = translation.parameters<schema::LayerNorm>();
  const ExternalPieces pieces{translation.op(), norm.external()};
  const Constant scales = floatList(translation.source().view(bytesOf(norm.scales()), pieces, 0));
  const Constant bias = floatList(translation.source().view(bytesOf(norm.bias()), pieces, 1));
  const bool affine = scales.count() > 0 && bias.count() > 0;
  const int rank = translation.rank(x);
  const auto shaped = [&](const Constant& list) {
    const ValueId id = translation.constant(list);
    return axis == rank - 1 ? id
                            : translation.add("Reshape", {id, translation.sizes(x, axis, rank)});
  };
  const ValueId factor = affine ? shaped(scales)
                                : translation.add("Expand", {translation.scalar(kFloat32, 1),
                                                             translation.sizes(x, axis, rank)});
  const ValueId shift = affine ? shaped(bias) : kNoValue;
  const Attributes attributes{{"axis", axis - rank}, {"epsilon", norm.epsilon()}};
  if (!norm.root_mean_square()) {
    return translation.add("LayerNormalization", {x, factor, shift}, attributes);
  }
  const ValueId normalized = translation.add("RMSNormalization", {x, factor}, attributes);
  return affine ? translation.add("Add", {normalized, shift}) : normalized;
}

ValueId swapLastAxes(Translation& translation, ValueId id) {
  Integers permutation(translation.rank(id));
  if (permutation.size() < 2) {
    return id;
  }
  std::iota(permutation.begin(), permutation.end(), 0);
  std::reverse(permutation.end() - 2, permutation.end());
  return translation.add("Transpose", {id}, {{"perm", permutation}});
}

template <typename Table>
Outputs translateProduct(Translation& translation, const Table& table) {
  const ValueId left = table.transpose_left() ? swapLastAxes(translation, translation.input(0))
                                              : translation.input(0);
  const ValueId right = table.transpose_right() ? swapLastAxes(translation, translation.input(1))
                                                : translation.input(1);
  ValueId product = translation.add("MatMul", {left, right});
  product = translation.extend(product, translation.graph().rank(product) == 0 ? 1 : 0);
  return {translation.hasInput(2) ? translation.add("Add", {product, translation.input(2)})
                                  : product};
}

Outputs translatePRelu(Translation& translation) {
  const Constant slopes =
      storedFloats(translation, translation.parameters<schema::PRelu>().slopes());
  if (slopes.count() == 1) {
    return {translation.add("LeakyRelu", {translation.input(0)},
                            {{"alpha", static_cast<float>(slopes.real(0))}})};
  }
  return {translation.add("PRelu", {translation.input(0), addPerChannel(translation, slopes)})};
}

Outputs translateScale(Translation& translation) {
  const auto& layer = translation.parameters<schema::Scale>();
  const ExternalPieces pieces{translation.op(), layer.external()};
  Constant scales = floatList(translation.source().view(bytesOf(layer.scales()), pieces, 0));
  Constant bias = floatList(translation.source().view(bytesOf(layer.bias()), pieces, 1));
  if (scales.count() == 0) {
    require(layer.channels() > 0, "it has neither scales nor a count of channels");
    scales = translation.source().makeUp({layer.channels()}, 0.5F, 1);
    bias = translation.source().makeUp({layer.channels()}, 0.01F, 0.1F, true);
  }
  const ValueId scaled =
      translation.add("Mul", {translation.input(0), addPerChannel(translation, scales)});
  return {bias.count() > 0 ? translation.add("Add", {scaled, addPerChannel(translation, bias)})
                           : scaled};
}

Outputs translateBatchNorm(Translation& translation) {
  const auto& norm = translation.parameters<schema::BatchNorm>();
  std::vector<ValueId> inputs{
      translation.convert(translation.input(0), translation.layout(0), Layout::Nchw)};
  for (const auto* list : {norm.scales(), norm.bias(), norm.means(), norm.variances()}) {
    inputs.push_back(translation.constant(storedFloats(translation, list)));
  }
  const ValueId result =
      translation.add("BatchNormalization", inputs, {{"epsilon", norm.epsilon()}});
  return {translation.convert(result, Layout::Nchw, translation.layout(0))};
}

Outputs translateLayerNorm(Translation& translation) {
  const auto& norm = translation.parameters<schema::LayerNorm>();
  const ValueId x = translation.input(0);
  if (norm.groups() <= 1) {
    return {addLayerNorm(translation, x, firstNormalizedAxis(translation, norm))};
  }
  const ValueId groups =
      translation.add("Reshape", {x, translation.integers({0, norm.groups(), -1})});
  return {translation.add("Reshape",
                          {addLayerNorm(translation, groups, 2), translation.add("Shape", {x})})};
}

Outputs translateInnerProduct(Translation& translation) {
  const auto& layer = translation.parameters<schema::InnerProduct>();
  require(layer.output_channels() > 0, "its count of outputs must be positive");
  const LayerWeights stored = LayerWeights::of(translation, layer);
  const ValueId product = translation.add(
      "Gemm",
      {translation.add("Flatten", {translation.input(0)}),
       stored.addWeights(translation, {layer.output_channels(), -1}), stored.addBias(translation)},
      {{"transB", int64_t{1}}});
  return {translation.extend(product, translation.rank(translation.input(0)) - 2)};
}

Outputs translateMatMul(Translation& translation) {
  return translateProduct(translation, translation.parameters<schema::MatMul>());
}

Outputs translateBatchMatMul(Translation& translation) {
  return translateProduct(translation, translation.parameters<schema::BatchMatMul>());
}

Outputs translateSoftmax(Translation& translation) {
  return {translation.add("Softmax", {translation.input(0)},
                          {{"axis", int64_t{translation.parameters<schema::Axis>().axis()}}})};
}

using schema::ReductionKind;

const char* reductionOperator(ReductionKind kind) {
  switch (kind) {
    case ReductionKind::Sum:
      return "ReduceSum";
    case ReductionKind::AbsoluteSum:
      return "ReduceL1";
    case ReductionKind::SquareSum:
      return "ReduceSumSquare";
    case ReductionKind::Mean:
      return "ReduceMean";
    case ReductionKind::Max:
    case ReductionKind::Any:
      return "ReduceMax";
    case ReductionKind::Min:
    case ReductionKind::All:
      return "ReduceMin";
    case ReductionKind::Product:
      return "ReduceProd";
    default:
      refuseNumber("the operation", kind);
  }
}

/// The innermost axis, other than the batch, that is longer than 1.
int64_t innermostLongAxis(const Translation& translation, ValueId x) {
  int64_t axis = translation.rank(x) - 1;
  while (axis > 1 && translation.size(x, axis) == 1) {
    --axis;
  }
  requireSupported(translation.size(x, axis).has_value(),
                   "without an axis, its input's size must be fixed");
  return axis;
}

/// Caffe's form keeps the rank, and gives several indices as floats, and then perhaps their values.
ValueId addCaffeArgMax(Translation& translation, const schema::ArgMax& table, bool largest) {
  requireSupported(table.softmax_threshold() == 0, "softmaxThreshold is not supported");
  const int64_t axis =
      table.axis() != 0 ? table.axis() : innermostLongAxis(translation, translation.input(0));
  const Outputs best = translation.addWithOutputs(
      2, "TopK", {translation.input(0), translation.integers({table.count()})},
      {{"axis", axis}, {"largest", int64_t{largest ? 1 : 0}}});
  const ValueId indices = translation.cast(best[1], kFloat32);
  return table.with_values() != 0 ? translation.add("Concat", {indices, best[0]}, {{"axis", axis}})
                                  : indices;
}

Outputs translateReduction(Translation& translation) {
  const auto& reduction = translation.parameters<schema::Reduction>();
  ValueId x = translation.numberInput(0);
  if (reduction.kind() == ReductionKind::Any || reduction.kind() == ReductionKind::All) {
    x = translation.cast(translation.cast(x, kBool), kInt32);
  }
  const ValueId axes = translation.hasInput(1) ? translation.listInput(1)
                                               : translation.integers(axisList(reduction.axes()));
  return {translation.add(reductionOperator(reduction.kind()), {x, axes},
                          {{"keepdims", int64_t{reduction.keep_dims() ? 1 : 0}}})};
}

Outputs translateArgMax(Translation& translation) {
  const auto& table = translation.parameters<schema::ArgMax>();
  const bool largest = translation.op().type() == schema::OpType::ArgMax;
  if (translation.layout(0) == Layout::Packed) {
    return {addCaffeArgMax(translation, table, largest)};
  }
  const ValueId indices =
      translation.add(largest ? "ArgMax" : "ArgMin", {translation.input(0)},
                      {{"axis", int64_t{table.axis()}}, {"keepdims", int64_t{0}}});
  return {translation.cast(indices, kInt32)};
}

Outputs translateTopK(Translation& translation) {
  const auto* table = translation.optionalParameters<schema::TopK>();
  const int64_t axis = translation.hasInput(2) ? translation.knownScalar(2) : -1;
  const Outputs best = translation.addWithOutputs(
      2, "TopK", {translation.input(0), translation.listInput(1)},
      {{"axis", axis}, {"largest", int64_t{table == nullptr || table->largest() ? 1 : 0}}});
  translation.setOutputLayout(translation.layout(1), 1);
  return {best[0], translation.cast(best[1], kInt32)};
}

}  // namespace

std::span<const Translator> layerTranslators() {
  static constexpr Translator kTranslators[] = {
      {OpType::ArgMax, translateArgMax},
      {OpType::ArgMin, translateArgMax},
      {OpType::BatchMatMul, translateBatchMatMul},
      {OpType::BatchNorm, translateBatchNorm},
      {OpType::InnerProduct, translateInnerProduct},
      {OpType::LayerNorm, translateLayerNorm},
      {OpType::MatMul, translateMatMul},
      {OpType::PReLU, translatePRelu},
      {OpType::Reduction, translateReduction},
      {OpType::Scale, translateScale},
      {OpType::Softmax, translateSoftmax},
      {OpType::TopKV2, translateTopK},
  };
  return kTranslators;
}

}  // namespace linnet::mnn
