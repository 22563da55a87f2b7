#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace linnet::onnx {

/// Steps through the fields of one protobuf message. Damage is a Failure, and so is reading a field
/// as what it is not, which protozero alone leaves undefined. Fields need not be read.
class ProtoReader {
 public:
  explicit ProtoReader(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, or returns false.
  bool next();

  uint32_t field() const { return field_; }

  int64_t integer() const;
  float real() const;

  /// A string or a nested message.
  std::string_view bytes() const;

  /// These read an entry of a repeated field: one element, or a packed run of them.
  void appendIntegers(std::vector<int64_t>& values) const;
  std::string_view fixedElements(size_t elementSize) const;

 private:
  void requireWireType(protozero::pbf_wire_type type) const;

  protozero::pbf_reader reader_;
  uint32_t field_ = 0;
  protozero::pbf_wire_type wireType_ = protozero::pbf_wire_type::unknown;
  int64_t integer_ = 0;
  std::string_view bytes_;
};

}  // namespace linnet::onnx
