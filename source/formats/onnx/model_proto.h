/// The structure of an ONNX file, as views of its bytes. Tensors and types stay encoded until they
/// are needed. The names are those of onnx.proto.
#pragma once

#include <linnet/model_properties.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/onnx/proto_reader.h"
#include "graph/attributes.h"

namespace linnet::onnx {

using Names = std::vector<std::string_view>;

struct GraphProto;

/// A TensorProto or a SparseTensorProto.
struct EncodedTensor {
  std::string_view name;
  Message message;
  bool sparse = false;
};

struct ValueInfoProto {
  std::string_view name;
  Message type;  ///< An encoded TypeProto.
};

struct AttributeProto {
  std::string_view name;

  /// In a function: the function's attribute whose value this one takes.
  std::string_view reference;

  /// Empty for a kind that no supported operator takes.
  std::variant<std::monostate, Attribute::Content, EncodedTensor, std::unique_ptr<GraphProto>>
      value;

  /// About how many bytes each use copies.
  int64_t copiedBytes = 0;

  GraphProto* graph() const {
    const auto* held = std::get_if<std::unique_ptr<GraphProto>>(&value);
    return held != nullptr ? held->get() : nullptr;
  }
};

/// What a node calls, or what a function is called. ONNX's own domain is "".
struct OperatorId {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;

  auto operator<=>(const OperatorId&) const = default;  // NOLINT(modernize-use-nullptr)

  /// As the operator registry has it.
  std::string fullName() const { return concat(domain, domain.empty() ? "" : ".", name); }
};

struct NodeProto {
  OperatorId op;
  std::string_view name;
  Names inputs;
  Names outputs;
  std::vector<AttributeProto> attributes;

  /// About how many bytes each use copies, its attributes aside.
  int64_t copiedBytes = 0;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<EncodedTensor> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;

  /// The values that it reads from enclosing graphs.
  Names outerNames;
};

struct FunctionProto {
  OperatorId id;
  GraphProto body;
  std::set<std::string_view> attributeNames;  ///< With or without a default.
  std::vector<AttributeProto> defaults;
  std::optional<int64_t> opset;  ///< Of ONNX's own domain.
};

struct ModelProto {
  std::string producer;
  ModelProperties properties;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  std::optional<int64_t> opset;  ///< Of ONNX's own domain.
};

/// The nodes of every graph and function come out in an order in which they can run.
ModelProto parseModel(std::string_view bytes);

}  // namespace linnet::onnx
