/// Translates MNN's inputs, constants, and operators that read or change shapes.
#include <algorithm>
#include <iterator>

#include "base/arithmetic.h"
#include "formats/mnn/translation.h"

namespace linnet::mnn {
namespace {

using schema::ElementType;

struct StoredElements {
  DataType type;
  std::span<const std::byte> bytes;
};

StoredElements elementsOfTensor(const schema::Tensor& tensor) {
  switch (tensor.type()) {
    case ElementType::Float32:
      return {kFloat32, bytesOf(tensor.float32s())};
    case ElementType::Int32:
      return {kInt32, bytesOf(tensor.int32s())};
    case ElementType::Int8:
      return {kInt8, bytesOf(tensor.int8s())};
    case ElementType::UInt8:
    case ElementType::QuantizedUInt8:
      return {kUInt8, bytesOf(tensor.uint8s())};
    case ElementType::Float16:
      return {kFloat16, bytesOf(tensor.uint8s())};
    case ElementType::BFloat16:
      return {kBFloat16, bytesOf(tensor.uint8s())};
    default:
      refuseNumber("a constant of element type", tensor.type());
  }
}

/// The elements lie as [blocks of 4 channels][batch][pixels][4].
ValueId addPackedConstant(Translation& translation, DataType type, const Dims& dims,
                          const BlobPtr& bytes) {
  constexpr int64_t kBlock = 4;
  const int64_t blocks = ceilDivide(dims[1], kBlock);
  const int64_t pixels = elementCount(dims, 2, dims.size());
  ValueId id = translation.constant({type, {blocks, dims[0], pixels, kBlock}, bytes});
  id = translation.add("Transpose", {id}, {{"perm", Integers{1, 0, 3, 2}}});
  id = translation.add("Reshape", {id, translation.integers({dims[0], blocks * kBlock, pixels})});
  id = translation.add("Slice", {id, translation.integers({0}), translation.integers({dims[1]}),
                                 translation.integers({1})});
  return translation.add("Reshape", {id, translation.constant(Constant::ofIntegers(dims))});
}

Outputs translateInput(Translation& translation) {
  const auto& declared = translation.parameters<schema::Input>();
  const bool varies = translation.source().options().varyInputSizes;
  SymbolicShape shape;
  for (const int64_t size : axisList(declared.dims())) {
    shape.pushBack(size < 0 || varies ? Dim::unknown() : Dim(size));
  }
  // The converter writes 1 for a batch that varies, and models with other varying sizes rely on it.
  if (!toConcrete(shape) && shape[0] == 1) {
    shape[0] = Dim::unknown();
  }
  Value value;
  value.type = runningType(declared.type());
  value.shape = shape;
  const ValueId id = translation.graph().addValue(std::move(value));
  translation.graph().inputs.push_back(id);
  translation.setOutputLayout(declared.layout());
  return {id};
}

Outputs translateConst(Translation& translation) {
  const auto& tensor = translation.parameters<schema::Tensor>();
  const Dims dims(axisList(tensor.dims()));
  require(std::all_of(dims.begin(), dims.end(), [](int64_t size) { return size >= 0; }),
          "it has the negative shape ", dims);
  const auto [type, stored] = elementsOfTensor(tensor);
  const BlobPtr bytes = translation.source().view(stored, {translation.op(), tensor.external()}, 0);
  const bool packed =
      tensor.layout() == Layout::Packed && dims.size() >= 2 && elementCount(dims) > 0;
  const ValueId id = packed ? addPackedConstant(translation, type, dims, bytes)
                            : translation.constant({type, dims, bytes});
  translation.setOutputLayout(tensor.layout());
  return {type == kFloat16 ? translation.cast(id, kFloat32) : id};
}

/// Reshapes a Packed tensor as TensorFlow would have, with its channels last.
ValueId addChannelsLastReshape(Translation& translation, Integers stored) {
  if (stored.size() > 2) {
    std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
  }
  const ValueId source = translation.convert(translation.input(0), Layout::Packed, Layout::Nhwc);
  const ValueId target =
      translation.hasInput(1) ? translation.listInput(1) : translation.integers(stored);
  return translation.convert(translation.add("Reshape", {source, target}), Layout::Nhwc,
                             Layout::Packed);
}

/// The stored axes, or else input 1, or else kNoValue.
ValueId squeezedAxes(Translation& translation) {
  const auto* table = translation.optionalParameters<schema::Squeeze>();
  if (table != nullptr && sizeOfList(table->axes()) > 0) {
    return translation.integers(axisList(table->axes()));
  }
  return translation.hasInput(1) ? translation.listInput(1) : kNoValue;
}

/// Gives the result of Shape, Rank or Size its type and layout.
Outputs asShapeQuery(Translation& translation, ValueId id) {
  translation.setOutputLayout(translation.op().default_layout());
  return {translation.cast(id, kInt32)};
}

Outputs addPermutation(Translation& translation, Integers permutation) {
  Attributes attributes;
  if (!permutation.empty()) {
    attributes.set("perm", std::move(permutation));
  }
  return {translation.add("Transpose", {translation.input(0)}, std::move(attributes))};
}

Outputs translateIdentity(Translation& translation) {
  return translation.inputs();
}

Outputs translateReshape(Translation& translation) {
  const auto* table = translation.optionalParameters<schema::Reshape>();
  require(table != nullptr || translation.hasInput(1), "it has no target shape");
  const Integers stored = table != nullptr ? axisList(table->dims()) : Integers();
  if (translation.layout(0) == Layout::Packed && table != nullptr &&
      table->order() == Layout::Nhwc) {
    return {addChannelsLastReshape(translation, stored)};
  }
  if (!translation.hasInput(1)) {
    return {translation.add("Reshape", {translation.input(0), translation.integers(stored)})};
  }
  return {translation.add("Reshape", {translation.input(0), translation.listInput(1)},
                          {{"allowzero", int64_t{translation.layout(1) == Layout::Nhwc ? 1 : 0}}})};
}

Outputs translateConvert(Translation& translation) {
  const Layout target = translation.parameters<schema::Convert>().target();
  translation.setOutputLayout(target);
  return {translation.convert(translation.input(0), translation.layout(0), target)};
}

Outputs translateShape(Translation& translation) {
  ValueId x = translation.input(0);
  if (translation.layout(0) == Layout::Packed &&
      translation.op().default_layout() == Layout::Nhwc) {
    x = translation.convert(translation.extend(x, 4 - translation.rank(x)), Layout::Packed,
                            Layout::Nhwc);
  }
  const auto* range = translation.optionalParameters<schema::ShapeRange>();
  const int64_t start = range != nullptr && range->has_start() ? range->start() : 0;
  const int64_t end = range != nullptr && range->has_end() ? range->end() : int64_t{kMaxRank};
  return asShapeQuery(translation, translation.sizes(x, start, end));
}

Outputs translateRank(Translation& translation) {
  return asShapeQuery(translation,
                      translation.add("Size", {translation.add("Shape", {translation.input(0)})}));
}

Outputs translateSize(Translation& translation) {
  return asShapeQuery(translation, translation.add("Size", {translation.input(0)}));
}

Outputs translateSqueeze(Translation& translation) {
  return {translation.add("Squeeze", {translation.input(0), squeezedAxes(translation)})};
}

Outputs translateUnsqueeze(Translation& translation) {
  return {translation.add("Unsqueeze", {translation.input(0), squeezedAxes(translation)})};
}

Outputs translateExpandDims(Translation& translation) {
  const ValueId axis =
      translation.hasInput(1)
          ? translation.listInput(1)
          : translation.integers({translation.parameters<schema::ExpandDims>().axis()});
  return {translation.add("Unsqueeze", {translation.input(0), axis})};
}

Outputs translateFlatten(Translation& translation) {
  const auto& table = translation.parameters<schema::Flatten>();
  const ValueId x = translation.input(0);
  if (table.last_axis() == 0) {
    return {translation.add("Flatten", {x}, {{"axis", int64_t{table.axis()}}})};
  }
  const int rank = translation.rank(x);
  const int first = normalizeAxis(table.axis(), rank);
  const int last = normalizeAxis(table.last_axis(), rank);
  require(first <= last, "its first axis is after its last");
  const ValueId target =
      translation.add("Concat",
                      {translation.sizes(x, 0, first), translation.integers({-1}),
                       translation.sizes(x, last + 1, rank)},
                      {{"axis", int64_t{0}}});
  return {translation.add("Reshape", {x, target})};
}

Outputs translatePermute(Translation& translation) {
  return addPermutation(translation, axisList(translation.parameters<schema::Permute>().axes()));
}

Outputs translateTranspose(Translation& translation) {
  return addPermutation(translation, translation.knownInput(1));
}

}  // namespace

std::span<const Translator> shapeTranslators() {
  static constexpr Translator kTranslators[] = {
      {OpType::Const, translateConst},         {OpType::ConvertTensor, translateConvert},
      {OpType::Dropout, translateIdentity},    {OpType::ExpandDims, translateExpandDims},
      {OpType::Flatten, translateFlatten},     {OpType::Identity, translateIdentity},
      {OpType::Input, translateInput},         {OpType::Permute, translatePermute},
      {OpType::Rank, translateRank},           {OpType::Reshape, translateReshape},
      {OpType::Shape, translateShape},         {OpType::Size, translateSize},
      {OpType::Squeeze, translateSqueeze},     {OpType::TrainableParam, translateConst},
      {OpType::Transpose, translateTranspose}, {OpType::Unsqueeze, translateUnsqueeze},
  };
  return kTranslators;
}

}  // namespace linnet::mnn
