#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <span>
#include <string_view>
#include <vector>

namespace linnet::onnx {

/// The occurrences of a field that holds one message. They merge: the message is what their bytes
/// would be if they were joined. Empty if the field is absent.
using Message = std::vector<std::string_view>;

/// Steps through the fields of one protobuf message. Damage is a Failure, and so is reading a field
/// as what it is not, which protozero alone leaves undefined. Fields need not be read.
class ProtoReader {
 public:
  ProtoReader(std::string_view message) : reader_(message.data(), message.size()) {}

  /// `message` must outlive the reader.
  ProtoReader(const Message& message) : laterParts_(message) {}

  /// Moves to the next field, or returns false.
  bool next();

  uint32_t field() const { return field_; }

  int64_t integer() const;
  float real() const;

  /// A string or a nested message.
  std::string_view bytes() const;

  /// These read an entry of a repeated field: one element, or a packed list of them.
  void appendIntegers(std::vector<int64_t>& values) const;
  std::string_view fixedElements(size_t elementSize) const;

 private:
  void requireWireType(protozero::pbf_wire_type type) const;

  protozero::pbf_reader reader_;
  std::span<const std::string_view> laterParts_;
  uint32_t field_ = 0;
  protozero::pbf_wire_type wireType_ = protozero::pbf_wire_type::unknown;
  int64_t integer_ = 0;
  std::string_view bytes_;
};

/// A field that holds one message, one text or one integer. Of the last two, the last counts.
Message messageField(ProtoReader reader, uint32_t field);
std::string_view textField(ProtoReader reader, uint32_t field);
int64_t integerField(ProtoReader reader, uint32_t field);

/// The field of a oneof that is set, or 0, and its occurrences since any other was.
struct OneOf {
  uint32_t field = 0;
  Message message{};
};
OneOf messageOneOf(ProtoReader reader, std::span<const uint32_t> fields);

}  // namespace linnet::onnx
