// The operators that find elements by their values: TopK, Unique, NonZero and Compress.
#include <optional>
#include <vector>

#include "ops/graph_builder.h"
#include "ops/integer_lists.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void topKTypes(ShapeContext& context) {
  context.requireType(0, kNumberTypes);
  requireIndexType(context, 1);
  context.setType(1, kInt64);
}

void topKShapes(ShapeContext& context) {
  requireOneElement(context, 1);
  SymbolicShape shape = context.shape(0);
  Dim& size = shape[normalizeAxis(context.attributes().integer("axis", -1), shape.size())];
  const std::optional<SymbolicShape> listed = trackedElements(context, 1);
  const Dim count = listed ? (*listed)[0] : Dim::unknown();
  require(!count.known() || !size.known() || count.value() <= size.value(), "k is ", count,
          ", but the axis has only ", size, " elements");
  size = count;
  context.setShape(0, shape);
  context.setShape(1, shape);
}

void uniqueTypes(ShapeContext& context) {
  for (int output = 1; output < context.outputCount(); ++output) {
    context.setType(output, kInt64);
  }
}

void uniqueShapes(ShapeContext& context) {
  const bool flattens = !context.attributes().has("axis");
  SymbolicShape shape = flattens ? SymbolicShape{elementCount(context.shape(0))} : context.shape(0);
  Dim& size = shape[normalizeAxis(context.attributes().integer("axis", 0), shape.size())];
  context.setShape(2, {size});
  size = Dim::unknown();
  context.setShape(0, shape);
  context.setShape(1, {size});
  context.setShape(3, {size});
}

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

void defineSearches(OperatorRegistry& registry) {
  registry.add("TopK",
               {.inputs = {2},
                .outputs = {2},
                .attributes = {attr::integer("axis"), attr::flag("largest"), attr::flag("sorted")},
                .types = topKTypes,
                .shapes = topKShapes,
                .shapeInputs = {1}});
  registry.add("Unique", {.outputs = {1, 4},
                          .attributes = {attr::integer("axis"), attr::flag("sorted")},
                          .types = uniqueTypes,
                          .shapes = uniqueShapes,
                          .dataDependentShape = true});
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
