#include "formats/lnn/migration.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "ops/conv/window.h"

#include "ops/vision/resize.h"

namespace linnet::lnn {
namespace {

struct OperatorAttribute {
  std::string_view op;
  std::string_view name;
};

/// The declared attributes that version 1 did not read. An operator that it had must be listed here
/// whenever it gains one.
constexpr auto kUnreadInVersion1 = std::to_array<OperatorAttribute>({
    {"Attention", "left_window_size"},
    {"Attention", "right_window_size"},
    {"Attention", "softmax_precision"},
    {"Cast", "round_mode"},
    {"Cast", "saturate"},
    {"CastLike", "round_mode"},
    {"CastLike", "saturate"},
    {"CausalConvWithState", "dilation"},
    {"GroupNormalization", "stash_type"},
    {"HammingWindow", "alpha"},
    {"HammingWindow", "beta"},
    {"LinearAttention", "chunk_size"},
    {"LinearAttention", "v_num_heads"},
    {"MeanVarianceNormalization", "epsilon"},
    {"QuantizeLinear", "saturate"},
    {"RMSNormalization", "stash_type"},
    {"Range", "stash_type"},
    {"com.microsoft.MatMulNBits", "weight_prepacked"},
});

bool wasRead(const Node& node, std::string_view name) {
  if (name == "pads") {
    return !padsAutomatically(node.attributes);
  }
  return std::none_of(kUnreadInVersion1.begin(), kUnreadInVersion1.end(), [&](const auto& unread) {
    return unread.op == node.op && unread.name == name;
  });
}

}  // namespace

void migrateFromVersion1(Node& node, const OperatorRegistry& registry) {
  const OperatorDefinition* definition = registry.find(node.op);
  if (definition == nullptr || definition->customRule) {
    return;
  }
  Attributes kept;
  for (const Attribute& attribute : node.attributes) {
    const AttributeDeclaration* declared = findDeclaration(definition->attributes, attribute.name);
    if (declared == nullptr || !wasRead(node, attribute.name)) {
      continue;
    }
    // Any number but 0 set a flag.
    const auto* number = std::get_if<int64_t>(&attribute.content);
    const bool isSetFlag =
        declared->kind == AttributeDeclaration::Kind::kFlag && number != nullptr && *number != 0;
    kept.set(attribute.name, isSetFlag ? int64_t{1} : attribute.content);
  }
  if (node.op == "Resize") {
    kept.set(kSizeArithmetic, std::string("float32"));
  }
  node.attributes = std::move(kept);
}

}  // namespace linnet::lnn
