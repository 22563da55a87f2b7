#include <utility>

#include "ops/elementwise/elementwise_rules.h"
#include "ops/graph_builder.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

DataType castTarget(const ShapeContext& context) {
  const DataType target = context.attributes().type("to", kUndefined);
  require(target != kUndefined, "attribute 'to' is missing");
  return target;
}

/// Like `saturate`, it matters only for 8-bit floats, which are refused.
void checkRoundMode(const Attributes& attributes) {
  attributes.choice("round_mode", {"up", "down", "nearest"});
}

void castTypes(ShapeContext& context) {
  checkRoundMode(context.attributes());
  context.requireType(0, kAllTypes);
  context.setType(0, castTarget(context));
}

std::optional<Dim> keptElement(const SymbolicShape& operands) {
  return operands[0];
}

/// A model that casts a size to int32 counts on it to fit.
std::optional<Dim> narrowedElement(const SymbolicShape& operands) {
  const bool fits = !operands[0].known() || std::in_range<int32_t>(operands[0].value());
  return fits ? std::optional(operands[0]) : std::nullopt;
}

void castShapes(ShapeContext& context) {
  sameShape(context);
  if (const DataType target = castTarget(context); kIndexTypes.contains(target)) {
    deriveElements(context, target == kInt64 ? keptElement : narrowedElement);
  }
}

void castLikeTypes(ShapeContext& context) {
  checkRoundMode(context.attributes());
  context.requireType(0, kAllTypes);
  context.requireType(1, kAllTypes);
  context.setType(0, context.type(1));
}

void castLikeShapes(ShapeContext& context) {
  if (context.facts(0).shape) {
    sameShape(context);
  }
}

std::vector<ValueId> lowerCastLike(const Node& node, GraphBuilder& builder) {
  return {builder.cast(node.inputs[0], builder.type(node.inputs[1]))};
}

}  // namespace

void defineCasts(OperatorRegistry& registry) {
  registry.add("Cast", {.attributes = {attr::text("round_mode"), attr::flag("saturate"),
                                       attr::integer("to")},
                        .types = castTypes,
                        .shapes = castShapes,
                        .elementwise = true});
  registry.add("CastLike", {.inputs = {2},
                            .attributes = {attr::text("round_mode"), attr::flag("saturate")},
                            .types = castLikeTypes,
                            .shapes = castLikeShapes,
                            .lower = lowerCastLike,
                            .acceptsUnknownRank = true});
}

}  // namespace linnet
