#include "formats/onnx/type_proto.h"

#include <algorithm>
#include <array>

#include "base/sequence_type.h"
#include "formats/onnx/proto_reader.h"

namespace linnet::onnx {
namespace {

struct NumberedName {
  int64_t number;
  const char* name;
};

constexpr auto kUnsupportedElements = std::to_array<NumberedName>({
    {8, "string"},
    {14, "complex64"},
    {15, "complex128"},
    {17, "float8e4m3fn"},
    {18, "float8e4m3fnuz"},
    {19, "float8e5m2"},
    {20, "float8e5m2fnuz"},
    {23, "float4e2m1"},
    {24, "float8e8m0"},
    {25, "uint2"},
    {26, "int2"},
});

/// The fields of TypeProto.
enum TypeKind : uint32_t { kTensorKind = 1, kSequenceKind = 4, kOptionalKind = 9 };
constexpr std::array<uint32_t, 6> kTypeKinds = {kTensorKind, kSequenceKind, 5, 7, 8, kOptionalKind};
constexpr auto kUnsupportedContainers = std::to_array<NumberedName>({
    {5, "map"},
    {7, "opaque"},
    {8, "sparse tensor"},
});

void refuseIfListed(int64_t number, std::span<const NumberedName> unsupported) {
  for (const NumberedName& type : unsupported) {
    requireSupported(type.number != number, "the type ", type.name, " is not supported");
  }
}

void readShape(const Message& message, Value& value) {
  enum { kDimension = 1 };
  enum { kSize = 1, kName = 2 };
  SymbolicShape shape;
  for (ProtoReader dimensions(message); dimensions.next();) {
    if (dimensions.field() != kDimension) {
      continue;
    }
    shape.pushBack(Dim::unknown());
    value.dimensionNames.emplace_back();
    for (ProtoReader reader(dimensions.bytes()); reader.next();) {
      // The two are a oneof. Some exporters write -1 for a size that varies.
      if (reader.field() == kSize) {
        shape.back() = reader.integer() >= 0 ? Dim(reader.integer()) : Dim::unknown();
        value.dimensionNames.back().clear();
      } else if (reader.field() == kName) {
        shape.back() = Dim::unknown();
        value.dimensionNames.back() = reader.bytes();
      }
    }
  }
  value.shape = shape;
}

void readTensorType(const Message& message, Value& value) {
  enum { kElementType = 1, kShape = 2 };
  if (const int64_t number = integerField(message, kElementType); number != 0) {
    value.type = toDataType(number);
  }
  if (const Message shape = messageField(message, kShape); !shape.empty()) {
    readShape(shape, value);
  }
}

/// A tensor, a sequence of them, or an optional of either. Only a plain tensor is given its shape.
void readType(const Message& type, Value& value) {
  enum { kContent = 1 };
  OneOf kind = messageOneOf(type, kTypeKinds);
  const auto unwrapIf = [&](TypeKind container) {
    const bool matches = kind.field == container;
    if (matches) {
      kind = messageOneOf(messageField(kind.message, kContent), kTypeKinds);
    }
    return matches;
  };
  const bool isOptional = unwrapIf(kOptionalKind);
  const bool holdsMany = unwrapIf(kSequenceKind);
  refuseIfListed(kind.field, kUnsupportedContainers);
  requireSupported(kind.field != kSequenceKind && kind.field != kOptionalKind,
                   "a sequence can hold only tensors, and an optional no other optional");
  readTensorType(kind.message, value);
  if (isOptional || holdsMany) {
    value.type = holdsMany ? sequenceOf(value.type) : value.type;
    value.shape.reset();
    value.dimensionNames.clear();
  }
}

}  // namespace

DataType toDataType(int64_t number) {
  refuseIfListed(number, kUnsupportedElements);
  require(number > 0, "the type number ", number, " names no type");
  const auto type = static_cast<DataType>(std::min<int64_t>(number, UINT8_MAX));
  requireSupported(kAllTypes.contains(type), "the ONNX type numbered ", number,
                   " is not supported");
  return type;
}

DataType declaredType(const Message& type) {
  Value value;
  readType(type, value);
  return value.type;
}

Value declaredValue(const ValueInfoProto& info, bool ofModel) {
  Value value;
  value.name = info.name;
  try {
    readType(info.type, value);
    const uint32_t kind = messageOneOf(info.type, kTypeKinds).field;
    requireSupported(!ofModel || (kind != kSequenceKind && kind != kOptionalKind),
                     kind == kSequenceKind ? "a sequence" : "an optional",
                     " is supported inside a model, but its inputs and outputs must be tensors");
  } catch (const Failure& failure) {
    failWithin(failure, "value ", quote(info.name));
  }
  return value;
}

}  // namespace linnet::onnx
