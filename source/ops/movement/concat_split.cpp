#include "ops/movement/concat_split.h"

#include <optional>
#include <utility>
#include <vector>

#include "ops/integer_lists.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

void concatTypes(ShapeContext& context) {
  context.attributes().integer("axis");
  for (int index = 1; index < context.inputCount(); ++index) {
    context.requireType(index, {context.type(0)});
  }
}

void concatElements(ShapeContext& context) {
  SymbolicShape joined;
  for (int index = 0; index < context.inputCount(); ++index) {
    const std::optional<SymbolicShape> piece = trackedElements(context, index);
    if (!piece || joined.size() + piece->size() > static_cast<int>(kMaxRank)) {
      return;
    }
    joined.append(*piece);
  }
  context.setElements(0, joined);
}

void concatShapes(ShapeContext& context) {
  SymbolicShape output = context.shape(0);
  const int joinedAxis = normalizeAxis(context.attributes().integer("axis"), output.size());
  for (int index = 1; index < context.inputCount(); ++index) {
    const SymbolicShape& piece = context.shape(index, output.size());
    for (int axis = 0; axis < output.size(); ++axis) {
      output[axis] = axis == joinedAxis
                         ? output[axis] + piece[axis]
                         : unify(output[axis], piece[axis], "sizes on an axis that is not joined");
    }
  }
  context.setShape(0, output);
  if (elementCount(output, 0, joinedAxis) == 1) {
    concatElements(context);
  }
}

void splitTypes(ShapeContext& context) {
  indexedTypes(context);
  const int64_t count = context.attributes().integer("num_outputs", context.outputCount());
  require(count == context.outputCount(), "num_outputs is ", count, ", but it has ",
          context.outputCount(), " outputs");
}

std::vector<Dim> pieceSizes(const ShapeContext& context, const Dim& total) {
  const int count = context.outputCount();
  std::vector<Dim> sizes(count);
  if (!context.hasInput(1)) {
    for (int piece = 0; piece < count; ++piece) {
      sizes[piece] = evenPieceSize(total, count, piece);
    }
    return sizes;
  }
  const int64_t length = listLength(context, 1).value_or(count);
  require(length == count, "it lists ", length, " sizes for ", count, " outputs");
  const std::optional<Integers> listed = context.integers(1);
  const std::optional<SymbolicShape> symbols = trackedElements(context, 1);
  for (int piece = 0; piece < count; ++piece) {
    if (listed) {
      sizes[piece] = (*listed)[piece];
    } else {
      sizes[piece] = symbols ? (*symbols)[piece] : Dim::unknown();
    }
  }
  return sizes;
}

void splitShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  const int axis = normalizeAxis(context.attributes().integer("axis", 0), shape.size());
  const Dim total = shape[axis];
  const std::vector<Dim> sizes = pieceSizes(context, total);
  const std::optional<SymbolicShape> elements =
      shape.size() == 1 ? trackedElements(context, 0) : std::nullopt;
  Dim end = 0;
  for (int piece = 0; piece < context.outputCount(); ++piece) {
    shape[axis] = sizes[piece];
    context.setShape(piece, shape);
    const Dim start = std::exchange(end, end + sizes[piece]);
    if (elements && start.known() && end.known() && start.value() >= 0 &&
        end.value() <= elements->size()) {
      context.setElements(
          piece, elements->slice(static_cast<int>(start.value()), static_cast<int>(end.value())));
    }
  }
  require(!provablyDiffer(end, total), "the pieces add up to ", end, "; expected ", total);
}

}  // namespace

Dim evenPieceSize(const Dim& total, int count, int piece) {
  const Dim size = ceilDivide(total, Dim(count));
  return piece + 1 < count ? size : total - size * (count - 1);
}

void defineConcatAndSplit(OperatorRegistry& registry) {
  registry.add("Concat", {.inputs = {1, kVariadic},
                          .attributes = {attr::integer("axis")},
                          .types = concatTypes,
                          .shapes = concatShapes});
  registry.add("Split", {.inputs = {1, 2},
                         .outputs = {1, kVariadic},
                         .attributes = {attr::integer("axis"), attr::integer("num_outputs")},
                         .types = splitTypes,
                         .shapes = splitShapes,
                         .shapeInputs = {1}});
}

}  // namespace linnet
