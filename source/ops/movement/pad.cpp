#include "ops/movement/pad.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "base/arithmetic.h"
#include "ops/integer_lists.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void padTypes(ShapeContext& context) {
  requireIndexType(context, 1);
  context.requireSameType(2, 0);
  requireIndexType(context, 3);
  padModeOf(context.attributes());
}

/// The amounts before each of the axes, and then those after.
std::vector<Dim> padAmounts(const ShapeContext& context, int axisCount) {
  const int64_t count = int64_t{2} * axisCount;
  const int64_t length = listLength(context, 1).value_or(count);
  require(length == count, "it has ", length, " pads; expected ", count);
  if (const std::optional<Integers> amounts = context.integers(1)) {
    return {amounts->begin(), amounts->end()};
  }
  if (const std::optional<SymbolicShape> amounts = trackedElements(context, 1)) {
    return {amounts->begin(), amounts->end()};
  }
  std::vector<Dim> amounts(count);
  std::generate(amounts.begin(), amounts.end(), Dim::unknown);
  return amounts;
}

/// Negative amounts crop first, and what they leave is then extended.
void requireSomethingToExtend(int axis, int64_t size, int64_t before, int64_t after) {
  const int64_t kept = checkedAdd(size + std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
  require(kept > 0 || checkedAdd(checkedAdd(size, before), after) <= 0, "axis ", axis,
          " has no elements to extend; only the constant mode can pad it");
}

void padShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  if (context.hasInput(2) && elementCount(context.shape(2)) != 0) {
    requireOneElement(context, 2);
  }
  const std::optional<Integers> listed =
      context.hasInput(3) ? context.integers(3) : firstAxes(shape.size());
  if (!listed) {
    context.setShape(0, unknownShape(shape.size()));
    return;
  }
  const Dims axes = normalizeAxes(*listed, shape.size());
  const std::vector<Dim> amounts = padAmounts(context, axes.size());
  const bool extends = padModeOf(context.attributes()) != PadMode::kConstant;
  for (int entry = 0; entry < axes.size(); ++entry) {
    Dim& size = shape[axes[entry]];
    const Dim& before = amounts[entry];
    const Dim& after = amounts[axes.size() + entry];
    if (extends && size.known() && before.known() && after.known()) {
      requireSomethingToExtend(static_cast<int>(axes[entry]), size.value(), before.value(),
                               after.value());
    }
    size = size + before + after;
  }
  context.setShape(0, shape);
}

void centerCropPadShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  const Dims axes = croppedAxes(context.attributes(), shape.size());
  const SymbolicShape sizes = listedSizes(context, 1).value_or(unknownShape(axes.size()));
  require(sizes.size() == axes.size(), "it has ", sizes.size(), " sizes; expected ", axes.size());
  for (int entry = 0; entry < axes.size(); ++entry) {
    shape[axes[entry]] = sizes[entry];
  }
  context.setShape(0, shape);
}

}  // namespace

PadMode padModeOf(const Attributes& attributes) {
  return static_cast<PadMode>(attributes.choice("mode", {"constant", "reflect", "edge", "wrap"}));
}

Dims croppedAxes(const Attributes& attributes, int rank) {
  return attributes.has("axes") ? normalizeAxes(attributes.integers("axes"), rank)
                                : Dims(firstAxes(rank));
}

void definePads(OperatorRegistry& registry) {
  registry.add("Pad", {.inputs = {2, 4},
                       .attributes = {attr::text("mode")},
                       .types = padTypes,
                       .shapes = padShapes,
                       .shapeInputs = {1, 3}});
  registry.add("CenterCropPad", {.inputs = {2},
                                 .attributes = {attr::integers("axes")},
                                 .types = indexedTypes,
                                 .shapes = centerCropPadShapes,
                                 .shapeInputs = {1}});
}

}  // namespace linnet
