// The operators that keep what a condition picks.
#include <vector>

#include "ops/graph_builder.h"

namespace linnet {
namespace {

void nonZeroTypes(ShapeContext& context) {
  context.setType(0, kInt64);
}

void nonZeroShapes(ShapeContext& context) {
  const Dim rank = context.facts(0).shape ? context.shape(0).size() : Dim::unknown();
  context.setShape(0, {rank, Dim::unknown()});
}

void compressTypes(ShapeContext& context) {
  context.requireType(1, {kBool});
}

void compressShapes(ShapeContext& context) {
  context.shape(1, 1);
  SymbolicShape shape = context.attributes().has("axis") ? context.shape(0) : unknownShape(1);
  shape[normalizeAxis(context.attributes().integer("axis", 0), shape.size())] = Dim::unknown();
  context.setShape(0, shape);
}

std::vector<ValueId> lowerCompress(const Node& node, GraphBuilder& builder) {
  ValueId data = node.inputs[0];
  if (!node.attributes.has("axis")) {
    data = builder.add("Reshape", {data, builder.integers({-1})});
  }
  const ValueId hits = builder.add("NonZero", {node.inputs[1]});
  const ValueId positions = builder.add("Squeeze", {hits, builder.integers({0})});
  return {builder.add("Gather", {data, positions}, {{"axis", node.attributes.integer("axis", 0)}})};
}

}  // namespace

void defineFilters(OperatorRegistry& registry) {
  registry.add("NonZero", {.types = nonZeroTypes,
                           .shapes = nonZeroShapes,
                           .acceptsUnknownRank = true,
                           .dataDependentShape = true});
  registry.add("Compress", {.inputs = {2},
                            .attributes = {attr::integer("axis")},
                            .types = compressTypes,
                            .shapes = compressShapes,
                            .lower = lowerCompress,
                            .dataDependentShape = true});
}

}  // namespace linnet
