#include "command/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "command/element_types.h"
#include "command/failure.h"

namespace linnet::command {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<std::pair<DataType, std::string_view>, 12> kNpyCodes = {{
    {DataType::kBool, "b1"},
    {DataType::kInt8, "i1"},
    {DataType::kInt16, "i2"},
    {DataType::kInt32, "i4"},
    {DataType::kInt64, "i8"},
    {DataType::kUInt8, "u1"},
    {DataType::kUInt16, "u2"},
    {DataType::kUInt32, "u4"},
    {DataType::kUInt64, "u8"},
    {DataType::kFloat16, "f2"},
    {DataType::kFloat32, "f4"},
    {DataType::kFloat64, "f8"},
}};

/// Removes `count` bytes from the front of the file, and returns them.
std::string_view takeHeaderBytes(std::string_view& file, size_t count) {
  requireOfInput(count <= file.size(), "the .npy file is cut short within its header");
  const std::string_view taken = file.substr(0, count);
  file.remove_prefix(count);
  return taken;
}

/// Removes everything before the data, and returns the Python dictionary that describes it.
std::string_view takeDictionary(std::string_view& file) {
  takeHeaderBytes(file, kNpyMagic.size());
  const int major = static_cast<unsigned char>(takeHeaderBytes(file, 2)[0]);
  requireOfInput(major >= 1 && major <= 3, "the .npy version is ", major, "; expected 1, 2 or 3");
  const std::string_view lengthBytes = takeHeaderBytes(file, major == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  return takeHeaderBytes(file, length);
}

/// The dictionary's text from the value of `key` onwards.
std::string_view fieldOf(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(concat("'", key, "'")));
  const size_t value = dictionary.find_first_not_of(": ", colon);
  requireOfInput(value != std::string_view::npos, "the .npy header has no ", quote(key));
  return dictionary.substr(value);
}

/// `field` is such as '<f4', quotes included.
DataType parseNpyType(std::string_view field) {
  requireOfInput(!field.starts_with('['), "the array holds records; expected plain numbers");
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
Shape parseNpyShape(std::string_view field) {
  const size_t end = field.find(')');
  requireOfInput(field.starts_with('(') && end != std::string_view::npos,
                 "the .npy shape is damaged");
  std::vector<int64_t> sizes;
  size_t position = 1;
  while ((position = field.find_first_not_of(", L", position)) < end) {
    int64_t size = -1;
    const char* const stop = std::from_chars(&field[position], &field[end], size).ptr;
    requireOfInput(size >= 0, "the .npy shape is damaged");
    sizes.push_back(size);
    position = stop - field.data();
  }
  requireOfInput(sizes.size() <= kMaxRank, "the array has ", sizes.size(),
                 " dimensions; the most is ", kMaxRank);
  const Shape shape(sizes);
  requireOfInput(shape.valid(), "the .npy shape is damaged");
  return shape;
}

/// In Fortran order the first axis varies fastest.
void copyFromFortranOrder(const char* source, const Shape& shape, int64_t width, char* target) {
  for (int64_t element = 0; element < shape.elementCount(); ++element) {
    int64_t rest = element;
    int64_t position = 0;
    for (const int64_t size : shape) {
      position = position * size + rest % size;
      rest /= size;
    }
    std::copy_n(source + element * width, width, target + position * width);
  }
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
  const Shape shape = parseNpyShape(fieldOf(dictionary, "shape"));
  const bool fortranOrder = fieldOf(dictionary, "fortran_order").starts_with("True");
  const int64_t width = bitsOf(type) / 8;
  requireOfInput(shape.elementCount() <= std::ssize(file) / width,
                 "the .npy file is cut short: ", file.size(), " bytes of data are too few for ",
                 nameOf(type), " ", shape.toString());

  const int64_t size = shape.elementCount() * width;
  Tensor tensor = unwrap(Tensor::zeros(type, shape));
  if (size == 0) {
    return tensor;
  }
  char* const data = static_cast<char*>(tensor.mutableView().data());
  if (fortranOrder) {
    copyFromFortranOrder(file.data(), shape, width, data);
  } else {
    std::copy_n(file.data(), size, data);
  }
  if (typeField[1] == '>') {
    for (int64_t offset = 0; offset < size; offset += width) {
      std::reverse(data + offset, data + offset + width);
    }
  }
  if (type == DataType::kBool) {
    std::transform(data, data + size, data, [](char byte) { return static_cast<char>(byte != 0); });
  }
  return tensor;
}

void writeNpy(const TensorView& tensor, AtomicFile& file) {
  for (const auto& [type, code] : kNpyCodes) {
    if (type == tensor.type()) {
      file.append(npyHeader(code, tensor.shape()));
      file.append(std::span(static_cast<const std::byte*>(tensor.data()), tensor.byteSize()));
      return;
    }
  }
  using enum DataType;
  const DataType wideInteger = tensor.type() == kInt4 ? kInt8 : kUInt8;
  writeNpy(convertedTo(tensor.type() == kBFloat16 ? kFloat32 : wideInteger, tensor), file);
}

}  // namespace linnet::command
