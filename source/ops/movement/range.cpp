#include <algorithm>
#include <cmath>
#include <optional>

#include "base/arithmetic.h"
#include "ops/integer_lists.h"
#include "ops/lowering_steps.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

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

}  // namespace

void defineRange(OperatorRegistry& registry) {
  registry.add("Range", {.inputs = {3},
                         .attributes = {attr::integer("stash_type")},
                         .types = rangeTypes,
                         .shapes = rangeShapes,
                         .shapeInputs = {0, 1, 2},
                         .acceptsUnknownRank = true});
}

}  // namespace linnet
