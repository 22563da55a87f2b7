#include "ops/movement/shape_queries.h"

#include <algorithm>

#include "ops/graph_builder.h"
#include "ops/operator_registry.h"

namespace linnet {
namespace {

void shapeQueryTypes(ShapeContext& context) {
  context.setType(0, kInt64);
}

void shapeShapes(ShapeContext& context) {
  if (!context.facts(0).shape) {
    context.setShape(0, unknownShape(1));
    return;
  }
  const SymbolicShape& input = context.shape(0);
  const ReportedAxes axes = reportedAxes(context.attributes(), input.size());
  context.setShape(0, {axes.last - axes.first});
  context.setElements(0, input.slice(axes.first, axes.last));
}

void sizeShapes(ShapeContext& context) {
  context.setShape(0, {});
  if (context.facts(0).shape) {
    context.setElements(0, {elementCount(context.shape(0))});
  }
}

void presenceTypes(ShapeContext& context) {
  context.setType(0, kBool);
  context.setShape(0, {});
}

std::vector<ValueId> lowerPresence(const Node& node, GraphBuilder& builder) {
  return {builder.scalar(kBool, node.input(0) != kNoValue ? 1 : 0)};
}

}  // namespace

ReportedAxes reportedAxes(const Attributes& attributes, int rank) {
  const auto clamped = [rank](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int first = clamped(attributes.integer("start", 0));
  return {first, std::max(first, clamped(attributes.integer("end", rank)))};
}

void defineShapeQueries(OperatorRegistry& registry) {
  registry.add("Shape", {.attributes = {attr::integer("end"), attr::integer("start")},
                         .types = shapeQueryTypes,
                         .shapes = shapeShapes,
                         .acceptsUnknownRank = true,
                         .readsOnlyShapes = true});
  // No value here is of an optional type: a tensor is there, and an input that is left out is not.
  registry.add("OptionalHasElement",
               {.inputs = {0, 1}, .types = presenceTypes, .lower = lowerPresence});
  registry.add("Size", {.types = shapeQueryTypes,
                        .shapes = sizeShapes,
                        .acceptsUnknownRank = true,
                        .readsOnlyShapes = true});
}

}  // namespace linnet
