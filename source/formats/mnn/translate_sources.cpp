#include <algorithm>
#include <iterator>

#include "base/arithmetic.h"
#include "formats/mnn/translators.h"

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

}  // namespace

Outputs translateInput(Translation& translation) {
  const auto& declared = translation.parameters<schema::Input>();
  const bool varies = translation.store().options().varyInputSizes;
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
  const BlobPtr bytes = translation.store().view(stored, {translation.op(), tensor.external()}, 0);
  const bool packed =
      tensor.layout() == Layout::Packed && dims.size() >= 2 && elementCount(dims) > 0;
  const ValueId id = packed ? addPackedConstant(translation, type, dims, bytes)
                            : translation.constant({type, dims, bytes});
  translation.setOutputLayout(tensor.layout());
  return {type == kFloat16 ? translation.cast(id, kFloat32) : id};
}

}  // namespace linnet::mnn
