/// Encodes the messages of onnx.proto.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model_bytes.h"

namespace linnet::test {

// A message is its fields joined, so `+` adds a field to one.
std::string integerField(uint32_t field, int64_t value);
std::string bytesField(uint32_t field, const std::string& bytes);

/// A tensor's name, type and shape, without its elements.
std::string tensorHeader(const std::string& name, DataType type, const Dims& dims);
std::string tensorProto(const std::string& name, const Constant& tensor);

/// A size of -1 varies, and is named "n".
std::string valueInfo(const std::string& name, DataType type, const Dims& dims);

/// Fields of a NodeProto.
std::string graphAttribute(const std::string& name, const std::string& graph);
std::string referenceAttribute(const std::string& name, const std::string& reference);

/// An operator of another domain is "domain.Name".
std::string nodeProto(const std::string& op, const Texts& inputs, const Texts& outputs,
                      const Attributes& attributes = {});

struct GraphParts {
  Texts inputs{};  ///< From valueInfo.
  Texts initializers{};
  Texts nodes{};
  Texts outputs{"y"};  ///< Only their names.
};

std::string graphProto(const GraphParts& parts);
std::string modelProto(const GraphParts& parts, int64_t opset = 21);

/// A field of a ModelProto, for the function "local.NAME" from x to y.
std::string localFunction(const std::string& name, const Texts& nodes,
                          const Attributes& defaults = {}, int64_t opset = 21,
                          const Texts& otherAttributes = {});

}  // namespace linnet::test
