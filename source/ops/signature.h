/// What an operator accepts: how many inputs and outputs, and which attributes.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace linnet {

inline constexpr int kVariadic = std::numeric_limits<int>::max();

/// How many inputs or outputs a node may have. The first `least` inputs must be present.
struct Arity {
  int least = 1;
  int most = least;
};

struct AttributeDeclaration {
  /// Those of Attribute::Content in their order, and then an integer that is 0 or 1.
  enum class Kind : uint8_t {
    kInteger,
    kReal,
    kText,
    kIntegers,
    kReals,
    kTexts,
    kTensor,
    kGraph,
    kFlag
  };

  std::string_view name;
  Kind kind;

  /// Not ONNX's: the readers add it, so of all files only a `.lnn` may hold it.
  bool isOwn = false;
};

using AttributeDeclarations = std::vector<AttributeDeclaration>;

/// Declarations, named after the getters of Attributes.
namespace attr {

constexpr AttributeDeclaration integer(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kInteger};
}
constexpr AttributeDeclaration flag(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kFlag};
}
constexpr AttributeDeclaration real(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kReal};
}
constexpr AttributeDeclaration text(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kText};
}
constexpr AttributeDeclaration integers(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kIntegers};
}
constexpr AttributeDeclaration reals(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kReals};
}
constexpr AttributeDeclaration texts(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kTexts};
}
constexpr AttributeDeclaration tensor(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kTensor};
}
constexpr AttributeDeclaration graph(std::string_view name) {
  return {name, AttributeDeclaration::Kind::kGraph};
}

constexpr AttributeDeclaration own(AttributeDeclaration declaration) {
  declaration.isOwn = true;
  return declaration;
}

}  // namespace attr

/// Null if there is none of that name.
const AttributeDeclaration* findDeclaration(std::span<const AttributeDeclaration> declared,
                                            std::string_view name);

/// Refuses, by name, an attribute that is not declared or is of another kind.
void checkAttributes(const Attributes& attributes, std::span<const AttributeDeclaration> declared);

/// Refuses, by name, a value after the first `most` of `ids`. `what` is "input" or "output".
void refuseSurplus(const Graph& graph, std::span<const ValueId> ids, int most, const char* what);

}  // namespace linnet
