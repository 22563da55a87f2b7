#include "onnx_builder.h"

#include <protozero/pbf_writer.hpp>

namespace linnet::test {
namespace {

std::string repeatedField(uint32_t field, const Texts& items) {
  std::string bytes;
  for (const std::string& item : items) {
    bytes += bytesField(field, item);
  }
  return bytes;
}

std::string attributeProto(const Attribute& attribute) {
  enum { kName = 1, kFloat, kInt, kString, kTensor, kFloats = 7, kInts, kType = 20 };
  std::string bytes = bytesField(kName, attribute.name);
  protozero::pbf_writer writer(bytes);
  int field = kInts;
  if (const auto* integer = std::get_if<int64_t>(&attribute.content)) {
    writer.add_int64(field = kInt, *integer);
  } else if (const auto* real = std::get_if<float>(&attribute.content)) {
    writer.add_float(field = kFloat, *real);
  } else if (const auto* text = std::get_if<std::string>(&attribute.content)) {
    writer.add_string(field = kString, *text);
  } else if (const auto* constant = std::get_if<Constant>(&attribute.content)) {
    writer.add_string(field = kTensor, tensorProto("", *constant));
  } else if (const auto* reals = std::get_if<Reals>(&attribute.content)) {
    writer.add_packed_float(field = kFloats, reals->begin(), reals->end());
  } else {
    for (const int64_t value : std::get<Integers>(attribute.content)) {
      writer.add_int64(kInts, value);
    }
  }
  // Each kind's number is one less than its field's.
  writer.add_int64(kType, field - 1);
  return bytes;
}

std::string attributeFields(uint32_t field, const Attributes& attributes) {
  std::string bytes;
  for (const Attribute& attribute : attributes) {
    bytes += bytesField(field, attributeProto(attribute));
  }
  return bytes;
}

}  // namespace

std::string integerField(uint32_t field, int64_t value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_int64(field, value);
  return bytes;
}

std::string bytesField(uint32_t field, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_string(field, bytes);
  return message;
}

std::string tensorHeader(const std::string& name, DataType type, const Dims& dims) {
  std::string bytes;
  for (const int64_t size : dims) {
    bytes += integerField(1, size);
  }
  return bytes + integerField(2, static_cast<int64_t>(type)) + bytesField(8, name);
}

std::string tensorProto(const std::string& name, const Constant& tensor) {
  return tensorHeader(name, tensor.type(), tensor.dims()) + bytesField(9, contentOf(tensor));
}

std::string valueInfo(const std::string& name, DataType type, const Dims& dims) {
  std::string shape;
  for (const int64_t size : dims) {
    shape += bytesField(1, size < 0 ? bytesField(2, "n") : integerField(1, size));
  }
  const std::string tensorType = integerField(1, static_cast<int64_t>(type)) + bytesField(2, shape);
  return bytesField(1, name) + bytesField(2, bytesField(1, tensorType));
}

std::string graphAttribute(const std::string& name, const std::string& graph) {
  return bytesField(5, bytesField(1, name) + bytesField(6, graph));
}

std::string referenceAttribute(const std::string& name, const std::string& reference) {
  return bytesField(5, bytesField(1, name) + bytesField(21, reference));
}

std::string nodeProto(const std::string& op, const Texts& inputs, const Texts& outputs,
                      const Attributes& attributes) {
  const size_t dot = op.rfind('.');
  const std::string type = dot == std::string::npos ? bytesField(4, op)
                                                    : bytesField(4, op.substr(dot + 1)) +
                                                          bytesField(7, op.substr(0, dot));
  return repeatedField(1, inputs) + repeatedField(2, outputs) + type +
         attributeFields(5, attributes);
}

std::string graphProto(const GraphParts& parts) {
  std::string bytes = repeatedField(1, parts.nodes) + repeatedField(5, parts.initializers) +
                      repeatedField(11, parts.inputs);
  for (const std::string& name : parts.outputs) {
    bytes += bytesField(12, bytesField(1, name));
  }
  return bytes;
}

std::string modelProto(const GraphParts& parts, int64_t opset) {
  return integerField(1, 10) + bytesField(2, "tests") + bytesField(7, graphProto(parts)) +
         bytesField(8, integerField(2, opset));
}

std::string localFunction(const std::string& name, const Texts& nodes, const Attributes& defaults,
                          int64_t opset, const Texts& otherAttributes) {
  return bytesField(25, bytesField(1, name) + bytesField(4, "x") + bytesField(5, "y") +
                            repeatedField(7, nodes) + bytesField(9, integerField(2, opset)) +
                            bytesField(10, "local") + attributeFields(11, defaults) +
                            repeatedField(6, otherAttributes));
}

}  // namespace linnet::test
