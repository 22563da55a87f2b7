#include "formats/onnx/proto_reader.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/failure.h"

namespace linnet::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are used as files store them");

using WireType = protozero::pbf_wire_type;

[[noreturn]] void failAsDamaged(const char* cause) {
  fail(ErrorCode::kInvalidModel, "the file is damaged: ", cause);
}

}  // namespace

bool ProtoReader::next() {
  try {
    while (!reader_.next()) {
      if (laterParts_.empty()) {
        return false;
      }
      reader_ = protozero::pbf_reader(laterParts_.front().data(), laterParts_.front().size());
      laterParts_ = laterParts_.subspan(1);
    }
    field_ = reader_.tag();
    wireType_ = reader_.wire_type();
    if (wireType_ == WireType::varint) {
      integer_ = reader_.get_int64();
    } else if (wireType_ == WireType::length_delimited) {
      const protozero::data_view view = reader_.get_view();
      bytes_ = {view.data(), view.size()};
    } else {
      const protozero::data_view rest = reader_.data();
      reader_.skip();
      bytes_ = {rest.data(), rest.size() - reader_.length()};
    }
    return true;
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorCode::kInvalidModel,
         "the file is cut short or damaged: it holds less data than it announces");
  } catch (const protozero::exception& error) {
    failAsDamaged(error.what());
  }
}

int64_t ProtoReader::integer() const {
  requireWireType(WireType::varint);
  return integer_;
}

float ProtoReader::real() const {
  requireWireType(WireType::fixed32);
  float value = 0;
  std::memcpy(&value, bytes_.data(), sizeof(value));
  return value;
}

std::string_view ProtoReader::bytes() const {
  requireWireType(WireType::length_delimited);
  return bytes_;
}

void ProtoReader::appendIntegers(std::vector<int64_t>& values) const {
  if (wireType_ != WireType::length_delimited) {
    values.push_back(integer());
    return;
  }
  const char* position = bytes_.data();
  const char* const end = position + bytes_.size();
  try {
    while (position != end) {
      values.push_back(static_cast<int64_t>(protozero::decode_varint(&position, end)));
    }
  } catch (const protozero::exception&) {
    failAsDamaged("a list of integers is malformed");
  }
}

std::string_view ProtoReader::fixedElements(size_t elementSize) const {
  if (wireType_ != WireType::length_delimited) {
    requireWireType(elementSize == sizeof(float) ? WireType::fixed32 : WireType::fixed64);
  }
  if (bytes_.size() % elementSize != 0) {
    failAsDamaged("a list of floats is malformed");
  }
  return bytes_;
}

void ProtoReader::requireWireType(WireType type) const {
  if (wireType_ != type) {
    failAsDamaged("a field has the wrong wire type");
  }
}

Message messageField(ProtoReader reader, uint32_t field) {
  return messageOneOf(reader, {&field, 1}).message;
}

std::string_view textField(ProtoReader reader, uint32_t field) {
  std::string_view text;
  while (reader.next()) {
    text = reader.field() == field ? reader.bytes() : text;
  }
  return text;
}

int64_t integerField(ProtoReader reader, uint32_t field) {
  int64_t value = 0;
  while (reader.next()) {
    value = reader.field() == field ? reader.integer() : value;
  }
  return value;
}

OneOf messageOneOf(ProtoReader reader, std::span<const uint32_t> fields) {
  OneOf chosen;
  while (reader.next()) {
    if (std::ranges::count(fields, reader.field()) > 0) {
      if (chosen.field != reader.field()) {
        chosen = {reader.field()};
      }
      chosen.message.push_back(reader.bytes());
    }
  }
  return chosen;
}

}  // namespace linnet::onnx
