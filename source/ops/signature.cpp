#include "ops/signature.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <string>
#include <variant>

#include "base/failure.h"
#include "base/text.h"

namespace linnet {
namespace {

constexpr std::array<const char*, std::variant_size_v<Attribute::Content>> kKindNames{
    "an integer",       "a float",           "a string", "a list of integers",
    "a list of floats", "a list of strings", "a tensor", "a graph"};

void checkKind(const Attribute& attribute, AttributeDeclaration::Kind kind) {
  using Kind = AttributeDeclaration::Kind;
  const auto expected = static_cast<size_t>(kind == Kind::kFlag ? Kind::kInteger : kind);
  const size_t given = attribute.content.index();
  require(given == expected, "attribute '", attribute.name, "' is ", kKindNames[given],
          "; it must be ", kKindNames[expected]);
  if (kind == Kind::kFlag) {
    const int64_t value = std::get<int64_t>(attribute.content);
    require(value == 0 || value == 1, "attribute '", attribute.name, "' is ", value,
            "; expected 0 or 1");
  }
}

}  // namespace

const AttributeDeclaration* findDeclaration(std::span<const AttributeDeclaration> declared,
                                            std::string_view name) {
  const auto found = std::find_if(declared.begin(), declared.end(),
                                  [&](const auto& each) { return each.name == name; });
  return found != declared.end() ? &*found : nullptr;
}

void checkAttributes(const Attributes& attributes, std::span<const AttributeDeclaration> declared) {
  for (const Attribute& attribute : attributes) {
    const AttributeDeclaration* declaration = findDeclaration(declared, attribute.name);
    if (declaration == nullptr) {
      fail(ErrorCode::kUnsupported, "attribute ", quote(attribute.name),
           " is not known for this operator");
    }
    checkKind(attribute, declaration->kind);
  }
}

void refuseSurplus(const Graph& graph, std::span<const ValueId> ids, int most, const char* what) {
  for (int64_t index = most; index < std::ssize(ids); ++index) {
    if (ids[index] != kNoValue) {
      const std::string& name = graph.values[ids[index]].name;
      fail(ErrorCode::kInvalidModel, what, " ", index, name.empty() ? "" : " (" + quote(name) + ")",
           " is surplus: it has ", ids.size(), " ", what, "s; expected at most ", most);
    }
  }
}

}  // namespace linnet
