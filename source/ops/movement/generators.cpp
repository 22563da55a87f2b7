// The operators whose elements follow from sizes and positions: Shape, Size, ConstantOfShape,
// Range, and the masks Trilu, EyeLike and OneHot.
#include "ops/movement/generators.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "base/arithmetic.h"
#include "ops/graph_builder.h"
#include "ops/integer_lists.h"
#include "ops/lowering_steps.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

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

void rangeTypes(ShapeContext& context) {
  checkWorkingType(context.attributes(), "stash_type");
  context.requireType(0, kFloatTypes | TypeSet{kInt16, kInt32, kInt64});
  context.requireSameType(1, 0);
  context.requireSameType(2, 0);
}

Dim realRangeLength(const ShapeContext& context) {
  const auto start = context.reals(0);
  const auto limit = context.reals(1);
  const auto delta = context.reals(2);
  if (!start || !limit || !delta) {
    return Dim::unknown();
  }
  const double length = std::ceil((limit->front() - start->front()) / delta->front());
  require(std::isfinite(length), "a range from ", start->front(), " to ", limit->front(), " by ",
          delta->front(), " has no end");
  return saturate<int64_t>(std::max(length, 0.0));
}

Dim integerRangeLength(const ShapeContext& context) {
  SymbolicShape bounds;
  for (int index = 0; index < 3; ++index) {
    const std::optional<SymbolicShape> elements = trackedElements(context, index);
    bounds.pushBack(elements ? (*elements)[0] : Dim::unknown());
  }
  const Dim& start = bounds[0];
  const Dim& limit = bounds[1];
  const Dim& delta = bounds[2];
  require(delta != 0, "delta is 0");
  if (!toConcrete(bounds)) {
    if (const Dim distance = limit - start; distance.known() && delta == 1) {
      return std::max<int64_t>(distance.value(), 0);
    }
    // Counting up to a size, as positions in a sequence do.
    return start == 0 && delta == 1 ? limit : Dim::unknown();
  }
  const int64_t sign = delta.value() > 0 ? 1 : -1;
  const int64_t distance = checkedMultiply(checkedSubtract(limit.value(), start.value()), sign);
  return std::max<int64_t>(ceilDivide(distance, checkedMultiply(delta.value(), sign)), 0);
}

void rangeShapes(ShapeContext& context) {
  for (int index = 0; index < 3; ++index) {
    requireOneElement(context, index);
  }
  const bool isReal = kFloatTypes.contains(context.type(0));
  context.setShape(0, {isReal ? realRangeLength(context) : integerRangeLength(context)});
}

void triluShapes(ShapeContext& context) {
  const SymbolicShape& shape = context.shape(0);
  require(shape.size() >= 2, "the input has ", shape.size(), " dimensions; expected at least 2");
  requireOneElement(context, 1);
  context.setShape(0, shape);
}

void eyeLikeTypes(ShapeContext& context) {
  const DataType type = context.attributes().type("dtype", context.type(0));
  requireSupported(kPlainTypes.contains(type), "type ", type, " is not supported");
  context.setType(0, type);
}

void eyeLikeShapes(ShapeContext& context) {
  context.setShape(0, context.shape(0, 2));
}

void oneHotTypes(ShapeContext& context) {
  context.requireType(0, kNumberTypes);
  context.requireType(1, kNumberTypes);
  context.requireType(2, kPlainTypes);
  context.setType(0, context.type(2));
}

void oneHotShapes(ShapeContext& context) {
  requireOneElement(context, 1);
  require(!provablyDiffer(elementCount(context.shape(2)), 2), "the values have the shape ",
          context.shape(2), "; expected two elements");
  const std::optional<Integers> depth = context.integers(1);
  SymbolicShape shape = context.shape(0);
  shape.insert(normalizeAxis(context.attributes().integer("axis", -1), shape.size() + 1),
               depth ? depth->front() : Dim::unknown());
  context.setShape(0, shape);
}

}  // namespace

ReportedAxes reportedAxes(const Attributes& attributes, int rank) {
  const auto clamped = [rank](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int first = clamped(attributes.integer("start", 0));
  return {first, std::max(first, clamped(attributes.integer("end", rank)))};
}

Constant fillValueOf(const Attributes& attributes) {
  return attributes.has("value") ? attributes.tensor("value") : Constant::scalar(kFloat32, 0);
}

void defineGenerators(OperatorRegistry& registry) {
  registry.add("Shape", {.attributes = {attr::integer("end"), attr::integer("start")},
                         .types = shapeQueryTypes,
                         .shapes = shapeShapes,
                         .acceptsUnknownRank = true,
                         .readsOnlyShapes = true});
  registry.add("Size", {.types = shapeQueryTypes,
                        .shapes = sizeShapes,
                        .acceptsUnknownRank = true,
                        .readsOnlyShapes = true});
  registry.add("ConstantOfShape", {.attributes = {attr::tensor("value")},
                                   .types = constantOfShapeTypes,
                                   .shapes = constantOfShapeShapes,
                                   .shapeInputs = {0}});
  registry.add("Range", {.inputs = {3},
                         .attributes = {attr::integer("stash_type")},
                         .types = rangeTypes,
                         .shapes = rangeShapes,
                         .shapeInputs = {0, 1, 2},
                         .acceptsUnknownRank = true});
  registry.add("Trilu", {.inputs = {1, 2},
                         .attributes = {attr::flag("upper")},
                         .types = indexedTypes,
                         .shapes = triluShapes});
  registry.add("EyeLike", {.attributes = {attr::integer("dtype"), attr::integer("k")},
                           .types = eyeLikeTypes,
                           .shapes = eyeLikeShapes});
  registry.add("OneHot", {.inputs = {3},
                          .attributes = {attr::integer("axis")},
                          .types = oneHotTypes,
                          .shapes = oneHotShapes,
                          .shapeInputs = {1}});
}

}  // namespace linnet
