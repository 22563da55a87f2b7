// The operators that repeat their input, or one value.
#include "ops/movement/repeat.h"

#include <optional>

#include "ops/integer_lists.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

/// Gives a short output one element throughout.
void repeatElement(ShapeContext& context, const SymbolicShape& shape, const Dim& element) {
  const Dim count = elementCount(shape);
  if (count.known() && count.value() <= static_cast<int64_t>(kMaxRank)) {
    context.setElements(0, SymbolicShape(static_cast<int>(count.value()), element));
  }
}

void expandShapes(ShapeContext& context) {
  const std::optional<SymbolicShape> target = listedSizes(context, 1);
  if (!target) {
    return;
  }
  const SymbolicShape output = broadcast(context.shape(0), *target);
  context.setShape(0, output);
  const std::optional<SymbolicShape> elements = trackedElements(context, 0);
  if (elements && elements->size() == 1) {
    repeatElement(context, output, (*elements)[0]);
  } else if (elements && elementCount(output) == elements->size()) {
    context.setElements(0, *elements);
  }
}

void tileShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  const SymbolicShape repeats = listedSizes(context, 1).value_or(unknownShape(shape.size()));
  require(repeats.size() == shape.size(), "it has ", repeats.size(), " repeats; expected ",
          shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    require(!repeats[axis].known() || repeats[axis].value() >= 0, "the repeats are ", repeats,
            "; expected none to be negative");
    shape[axis] = shape[axis] * repeats[axis];
  }
  context.setShape(0, shape);
}

void constantOfShapeTypes(ShapeContext& context) {
  requireIndexType(context, 0);
  const Constant value = fillValueOf(context.attributes());
  require(value.count() == 1, "the value has ", value.count(), " elements; expected 1");
  requireSupported(kPlainTypes.contains(value.type()), "type ", value.type(), " is not supported");
  context.setType(0, value.type());
}

void constantOfShapeShapes(ShapeContext& context) {
  const std::optional<SymbolicShape> shape = listedSizes(context, 0);
  if (!shape) {
    return;
  }
  context.setShape(0, *shape);
  const Constant value = fillValueOf(context.attributes());
  if (!kFloatTypes.contains(value.type())) {
    repeatElement(context, *shape, value.integer(0));
  }
}

}  // namespace

Constant fillValueOf(const Attributes& attributes) {
  return attributes.has("value") ? attributes.tensor("value") : Constant::scalar(kFloat32, 0);
}

void defineRepeats(OperatorRegistry& registry) {
  registry.add("Expand",
               {.inputs = {2}, .types = indexedTypes, .shapes = expandShapes, .shapeInputs = {1}});
  registry.add("Tile",
               {.inputs = {2}, .types = indexedTypes, .shapes = tileShapes, .shapeInputs = {1}});
  registry.add("ConstantOfShape", {.attributes = {attr::tensor("value")},
                                   .types = constantOfShapeTypes,
                                   .shapes = constantOfShapeShapes,
                                   .shapeInputs = {0}});
}

}  // namespace linnet
