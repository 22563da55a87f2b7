// The operators that compare elements with one another.
#include <optional>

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

}  // namespace

void defineOrderings(OperatorRegistry& registry) {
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
}

}  // namespace linnet
