#include "command/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <span>
#include <string>
#include <utility>

#include "base/dims.h"
#include "base/element_type.h"
#include "command/unwrap.h"

namespace linnet::command {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<std::pair<DataType, std::string_view>, 12> kNpyCodes = {{
    {kBool, "b1"},
    {kInt8, "i1"},
    {kInt16, "i2"},
    {kInt32, "i4"},
    {kInt64, "i8"},
    {kUInt8, "u1"},
    {kUInt16, "u2"},
    {kUInt32, "u4"},
    {kUInt64, "u8"},
    {kFloat16, "f2"},
    {kFloat32, "f4"},
    {kFloat64, "f8"},
}};

template <typename... Pieces>
void requireNpy(bool condition, const Pieces&... message) {
  if (!condition) {
    fail(ErrorCode::kBadInput, message...);
  }
}

/// Removes `count` bytes from the front of the file, and returns them.
std::string_view takeHeaderBytes(std::string_view& file, size_t count) {
  requireNpy(count <= file.size(), "the .npy file is cut short within its header");
  const std::string_view taken = file.substr(0, count);
  file.remove_prefix(count);
  return taken;
}

/// Removes everything before the data, and returns the Python dictionary that describes it.
std::string_view takeDictionary(std::string_view& file) {
  takeHeaderBytes(file, kNpyMagic.size());
  const int major = static_cast<unsigned char>(takeHeaderBytes(file, 2)[0]);
  requireNpy(major >= 1 && major <= 3, "the .npy version is ", major, "; expected 1, 2 or 3");
  const std::string_view lengthBytes = takeHeaderBytes(file, major == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  return takeHeaderBytes(file, length);
}

/// The dictionary's text from the value of `key` onwards.
std::string_view fieldOf(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(concat("'", key, "'")));
  const size_t value = dictionary.find_first_not_of(": ", colon);
  requireNpy(value != std::string_view::npos, "the .npy header has no ", quote(key));
  return dictionary.substr(value);
}

/// `field` is such as '<f4', quotes included.
DataType parseNpyType(std::string_view field) {
  requireNpy(!field.starts_with('['), "the array holds records; expected plain numbers");
  const std::string_view description = field.substr(1, field.find('\'', 1) - 1);
  for (const auto& [type, code] : kNpyCodes) {
    if (!description.empty() && description.substr(1) == code) {
      return type;
    }
  }
  fail(ErrorCode::kBadInput, "the array's type is ", quote(description),
       "; expected booleans, integers, or floats of up to 64 bits");
}

/// `field` is such as (2, 3). Python 2 wrote an L after each size.
Dims parseNpyShape(std::string_view field) {
  const size_t end = field.find(')');
  requireNpy(field.starts_with('(') && end != std::string_view::npos, "the .npy shape is damaged");
  Dims dims;
  size_t position = 1;
  while ((position = field.find_first_not_of(", L", position)) < end) {
    int64_t size = -1;
    const char* const stop = std::from_chars(&field[position], &field[end], size).ptr;
    requireNpy(size >= 0, "the .npy shape is damaged");
    dims.pushBack(size);
    position = stop - field.data();
  }
  return dims;
}

void copyFromFortranOrder(const char* source, const Dims& dims, int64_t width, char* target) {
  Dims reversed = dims;
  std::reverse(reversed.begin(), reversed.end());
  Dims strides = denseStrides(reversed);
  std::reverse(strides.begin(), strides.end());
  Dims index(dims.size(), 0);
  do {
    target = std::copy_n(source + offsetOf(index, strides) * width, width, target);
  } while (advance(index, dims));
}

Tensor widened(const TensorView& source, DataType type) {
  Tensor result = unwrap(Tensor::zeros(type, source.shape()));
  for (int64_t index = 0; index < source.shape().elementCount(); ++index) {
    writeReal(type, result.mutableView().data(), index,
              readReal(source.type(), source.data(), index));
  }
  return result;
}

std::string npyHeader(std::string_view code, const Shape& shape) {
  std::string dictionary = concat("{'descr': '", code.ends_with('1') ? "|" : "<", code,
                                  "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : shape) {
    dictionary += concat(size, ", ");
  }
  dictionary += "), }";

  // The magic, two bytes of version and two of length come first. The data is 64-byte aligned.
  const size_t unpadded = kNpyMagic.size() + 4 + dictionary.size() + 1;
  dictionary += std::string((64 - unpadded % 64) % 64, ' ') + "\n";
  const std::string versionAndLength = {1, 0, static_cast<char>(dictionary.size() & 0xFF),
                                        static_cast<char>(dictionary.size() >> 8)};
  return concat(kNpyMagic, versionAndLength, dictionary);
}

}  // namespace

Tensor readNpy(std::string_view file) {
  const std::string_view dictionary = takeDictionary(file);
  const std::string_view typeField = fieldOf(dictionary, "descr");
  const DataType type = parseNpyType(typeField);
  const Dims dims = parseNpyShape(fieldOf(dictionary, "shape"));
  const bool fortranOrder = fieldOf(dictionary, "fortran_order").starts_with("True");
  const int64_t size = byteSize(type, elementCount(dims));
  requireNpy(std::cmp_less_equal(size, file.size()), "the .npy file is cut short: ", type, " ",
             dims, " needs ", size, " bytes of data, but there are ", file.size());

  Tensor tensor = unwrap(Tensor::zeros(type, Shape(dims)));
  if (size == 0) {
    return tensor;
  }
  char* const data = static_cast<char*>(tensor.mutableView().data());
  const int64_t width = sizeOf(type);
  if (fortranOrder) {
    copyFromFortranOrder(file.data(), dims, width, data);
  } else {
    std::copy_n(file.data(), size, data);
  }
  if (typeField[1] == '>') {
    for (int64_t offset = 0; offset < size; offset += width) {
      std::reverse(data + offset, data + offset + width);
    }
  }
  if (type == kBool) {
    std::transform(data, data + size, data, [](char byte) { return static_cast<char>(byte != 0); });
  }
  return tensor;
}

void writeNpy(const TensorView& tensor, AtomicFile& file) {
  for (const auto& [type, code] : kNpyCodes) {
    if (type == tensor.type()) {
      const std::string header = npyHeader(code, tensor.shape());
      file.append(std::as_bytes(std::span(header)));
      file.append({static_cast<const std::byte*>(tensor.data()), tensor.byteSize()});
      return;
    }
  }
  const DataType wideInteger = tensor.type() == kInt4 ? kInt8 : kUInt8;
  writeNpy(widened(tensor, tensor.type() == kBFloat16 ? kFloat32 : wideInteger), file);
}

}  // namespace linnet::command
