#include "formats/onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <iterator>

#include "formats/model_file.h"
#include "formats/onnx/proto_reader.h"
#include "formats/onnx/type_proto.h"

namespace linnet {
namespace onnx {
namespace {

struct TensorProto {
  enum Field : uint32_t {
    kDims = 1,
    kDataType = 2,
    kSegment = 3,
    kFloatData = 4,
    kInt32Data = 5,
    kInt64Data = 7,
    kRawData = 9,
    kDoubleData = 10,
    kUInt64Data = 11,
    kExternalData = 13,
    kDataLocation = 14,
  };

  int64_t type = 0;
  Integers dims;
  std::string_view raw;
  bool external = false;
  ExternalPlace place;

  /// The field that holds the elements of this type when raw_data does not.
  static Field fieldFor(DataType type) {
    switch (type) {
      case kFloat32:
        return kFloatData;
      case kFloat64:
        return kDoubleData;
      case kInt64:
        return kInt64Data;
      case kUInt32:
      case kUInt64:
        return kUInt64Data;
      default:
        return kInt32Data;
    }
  }
};

int64_t parseByteCount(std::string_view key, std::string_view text) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && end == text.data() + text.size() && count >= 0,
          "its external data has the ", key, " ", quote(text), "; expected a count of bytes");
  return count;
}

void parseExternalEntry(std::string_view bytes, ExternalPlace& place) {
  enum { kKey = 1, kValue = 2 };
  const std::string_view key = textField(bytes, kKey);
  const std::string_view value = textField(bytes, kValue);
  if (key == "location") {
    place.location = value;
  } else if (key == "offset") {
    place.offset = parseByteCount(key, value);
  } else if (key == "length") {
    place.length = parseByteCount(key, value);
  }
}

TensorProto parseTensorProto(const Message& message) {
  TensorProto tensor;
  for (ProtoReader reader(message); reader.next();) {
    requireSupported(reader.field() != TensorProto::kSegment, "segments are not supported");
    if (reader.field() == TensorProto::kDims) {
      reader.appendIntegers(tensor.dims);
    } else if (reader.field() == TensorProto::kDataType) {
      tensor.type = reader.integer();
    } else if (reader.field() == TensorProto::kRawData) {
      tensor.raw = reader.bytes();
    } else if (reader.field() == TensorProto::kExternalData) {
      parseExternalEntry(reader.bytes(), tensor.place);
    } else if (reader.field() == TensorProto::kDataLocation) {
      tensor.external = reader.integer() != 0;
    }
  }
  return tensor;
}

Dims toDims(const Integers& sizes) {
  const Dims dims(sizes);
  require(std::all_of(dims.begin(), dims.end(), [](int64_t size) { return size >= 0; }),
          "it has the negative shape ", dims);
  return dims;
}

std::span<const std::byte> asBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

/// Floats lie in their field as they would in raw_data, usually in one part.
BlobPtr readFloatField(const Message& message, DataType type, const Blob& file) {
  Names parts;
  for (ProtoReader reader(message); reader.next();) {
    if (reader.field() == TensorProto::fieldFor(type)) {
      parts.push_back(reader.fixedElements(sizeOf(type)));
    }
  }
  if (parts.size() == 1) {
    return file.slice(asBytes(parts.front()));
  }
  std::string joined;
  for (const std::string_view part : parts) {
    joined += part;
  }
  return Blob::copyOf(asBytes(joined));
}

/// Each integer holds one element, the bits of a 16-bit float, or a pair of 4-bit elements.
BlobPtr readIntegerField(const Message& message, DataType type) {
  Integers values;
  for (ProtoReader reader(message); reader.next();) {
    if (reader.field() == TensorProto::fieldFor(type)) {
      reader.appendIntegers(values);
    }
  }
  const size_t width = byteSize(type, 1);
  AlignedBytes elements = allocateAligned(values.size() * width);
  for (size_t index = 0; index < values.size(); ++index) {
    const int64_t value = type == kBool && values[index] != 0 ? 1 : values[index];
    std::memcpy(elements.get() + index * width, &value, width);
  }
  return Blob::adopt(std::move(elements), values.size() * width);
}

/// The position of one stored element of a sparse tensor among all the elements.
int64_t sparsePosition(const Constant& indices, int64_t element, const Dims& dims) {
  // An index is either that position or a coordinate for each axis.
  const Dims extents = indices.dims().size() == 1 ? Dims{elementCount(dims)} : dims;
  int64_t position = 0;
  for (int axis = 0; axis < extents.size(); ++axis) {
    const int64_t index = indices.integer(element * extents.size() + axis);
    require(index >= 0 && index < extents[axis], "the sparse index ", index,
            " is outside the shape ", dims);
    position = position * extents[axis] + index;
  }
  return position;
}

}  // namespace

const Constant& TensorReader::read(const EncodedTensor& tensor) {
  require(!tensor.message.empty(), "a tensor has neither a type nor data");
  const char* const place = tensor.message.front().data();
  if (const auto known = decoded_.find(place); known != decoded_.end()) {
    return known->second;
  }
  try {
    Constant constant = tensor.sparse ? readSparse(tensor.message) : readDense(tensor.message);
    return decoded_.emplace(place, std::move(constant)).first->second;
  } catch (const Failure& failure) {
    failWithin(failure, "tensor", tensor.name.empty() ? "" : " " + quote(tensor.name));
  }
}

Constant TensorReader::readDense(const Message& message) {
  const TensorProto tensor = parseTensorProto(message);
  const DataType type = toDataType(tensor.type);
  const Dims dims = toDims(tensor.dims);
  if (tensor.external) {
    return {type, dims, externalData_.read(tensor.place, byteSize(type, elementCount(dims)))};
  }
  if (!tensor.raw.empty()) {
    return {type, dims, file_->slice(asBytes(tensor.raw))};
  }
  return {type, dims,
          type == kFloat32 || type == kFloat64 ? readFloatField(message, type, *file_)
                                               : readIntegerField(message, type)};
}

Constant TensorReader::readSparse(const Message& message) {
  enum { kValues = 1, kIndices = 2, kDims = 3 };
  Integers sizes;
  for (ProtoReader reader(message); reader.next();) {
    if (reader.field() == kDims) {
      reader.appendIntegers(sizes);
    }
  }
  const Constant values = readDense(messageField(message, kValues));
  const DataType type = values.type();
  const int64_t count = values.count();
  const Dims dims = toDims(sizes);
  requireSupported(kPlainTypes.contains(type), "a sparse ", type, " tensor is not supported");
  const int64_t size = byteSize(type, elementCount(dims));
  sparseBytes_.spend(size);
  AlignedBytes dense = allocateAligned(size);
  std::memset(dense.get(), 0, size);
  if (count > 0) {
    const Constant indices = readDense(messageField(message, kIndices));
    require(size > 0 && kIntegerTypes.contains(indices.type()) &&
                (indices.dims() == Dims{count} || indices.dims() == Dims{count, dims.size()}),
            "the ", indices.type(), " ", indices.dims(), " indices do not place ", count,
            " values in the shape ", dims);
    const int64_t width = sizeOf(type);
    for (int64_t element = 0; element < count; ++element) {
      std::memcpy(dense.get() + sparsePosition(indices, element, dims) * width,
                  values.blob()->bytes().data() + element * width, width);
    }
  }
  return {type, dims, Blob::adopt(std::move(dense), size)};
}

}  // namespace onnx

Constant readOnnxTensor(const BlobPtr& bytes) {
  const std::string_view message(reinterpret_cast<const char*>(bytes->bytes().data()),
                                 bytes->bytes().size());
  require(!message.empty(), "a tensor has neither a type nor data");
  ExternalData none;
  return onnx::TensorReader(bytes, none).read({"", {message}});
}

}  // namespace linnet
