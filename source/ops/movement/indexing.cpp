// The operators that an input of indices steers: the gathers, the scatters and ReverseSequence.
#include "ops/movement/indexing.h"

#include <optional>

#include "ops/integer_lists.h"
#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

int indexedAxis(const ShapeContext& context) {
  return normalizeAxis(context.attributes().integer("axis", 0), context.shape(0).size());
}

void gatherListElements(ShapeContext& context) {
  const std::optional<SymbolicShape> list = trackedElements(context, 0);
  std::optional<SymbolicShape> gathered = list ? trackedElements(context, 1) : std::nullopt;
  if (!list || !gathered) {
    return;
  }
  for (Dim& element : *gathered) {
    // A bad index is left for a run to report: this may be a branch that is never taken.
    if (!element.known() || element.value() < -list->size() || element.value() >= list->size()) {
      return;
    }
    element = (*list)[normalizeAxis(element.value(), list->size())];
  }
  context.setElements(0, *gathered);
}

void gatherShapes(ShapeContext& context) {
  const SymbolicShape& data = context.shape(0);
  const int axis = indexedAxis(context);
  SymbolicShape output = data.slice(0, axis);
  output.append(context.shape(1));
  output.append(data.slice(axis + 1, data.size()));
  context.setShape(0, output);
  if (data.size() == 1) {
    gatherListElements(context);
  }
}

/// The shape of what GatherElements reads and ScatterElements writes.
SymbolicShape elementwiseSelection(const ShapeContext& context) {
  const SymbolicShape& data = context.shape(0);
  const SymbolicShape& indices = context.shape(1, data.size());
  const int indexed = indexedAxis(context);
  for (int axis = 0; axis < data.size(); ++axis) {
    require(axis == indexed || !data[axis].known() || !indices[axis].known() ||
                indices[axis].value() <= data[axis].value(),
            "the indices are larger than the data on axis ", axis);
  }
  return indices;
}

/// The shape of what GatherND reads and ScatterND writes, if the length of a tuple is known.
std::optional<SymbolicShape> tupleSelection(const ShapeContext& context, int64_t batchAxes) {
  const SymbolicShape& data = context.shape(0);
  SymbolicShape selection = context.shape(1);
  require(!selection.empty(), "the indices are a scalar; expected tuples");
  require(batchAxes >= 0 && batchAxes < selection.size() && batchAxes <= data.size(),
          "batch_dims is ", batchAxes, "; expected less than the rank of each input");
  const Dim length = selection.back();
  selection.popBack();
  for (int axis = 0; axis < batchAxes; ++axis) {
    selection[axis] = unify(selection[axis], data[axis], "the batch sizes");
  }
  if (!length.known()) {
    return std::nullopt;
  }
  require(length.value() <= data.size() - batchAxes, "a tuple has ", length,
          " indices; expected at most ", data.size() - batchAxes);
  selection.append(data.slice(static_cast<int>(batchAxes + length.value()), data.size()));
  return selection;
}

void gatherElementsShapes(ShapeContext& context) {
  context.setShape(0, elementwiseSelection(context));
}

void gatherNdShapes(ShapeContext& context) {
  if (const auto selection =
          tupleSelection(context, context.attributes().integer("batch_dims", 0))) {
    context.setShape(0, *selection);
  }
}

void scatterTypes(ShapeContext& context) {
  requireIndexType(context, 1);
  context.requireSameType(2, 0);
  if (scatterReductionOf(context.attributes()) == ScatterReduction::kMean) {
    context.requireType(0, kNumberTypes);
  }
}

void scatterInto(ShapeContext& context, const std::optional<SymbolicShape>& selection) {
  if (selection) {
    const SymbolicShape& updates = context.shape(2, selection->size());
    for (int axis = 0; axis < updates.size(); ++axis) {
      require(!provablyDiffer(updates[axis], (*selection)[axis]), "the updates have the shape ",
              updates, "; expected ", *selection);
    }
  }
  context.setShape(0, context.shape(0));
}

void scatterElementsShapes(ShapeContext& context) {
  scatterInto(context, elementwiseSelection(context));
}

void scatterNdShapes(ShapeContext& context) {
  scatterInto(context, tupleSelection(context, 0));
}

void reverseSequenceShapes(ShapeContext& context) {
  const int64_t batchAxis = context.attributes().integer("batch_axis", 1);
  const int64_t timeAxis = context.attributes().integer("time_axis", 0);
  require((batchAxis == 0 && timeAxis == 1) || (batchAxis == 1 && timeAxis == 0), "batch_axis is ",
          batchAxis, " and time_axis ", timeAxis, "; expected 0 and 1 in either order");
  const SymbolicShape& shape = context.shape(0);
  require(shape.size() >= 2, "the input has ", shape.size(), " dimensions; expected at least 2");
  unify(shape[batchAxis], context.shape(1, 1)[0], "the numbers of sequences and of lengths");
  context.setShape(0, shape);
}

void tensorScatterTypes(ShapeContext& context) {
  context.requireSameType(1, 0);
  requireIndexType(context, 2);
  isCircularCache(context.attributes());
}

void tensorScatterShapes(ShapeContext& context) {
  const SymbolicShape& cache = context.shape(0);
  const SymbolicShape& update = context.shape(1, cache.size());
  const int timeAxis = normalizeAxis(context.attributes().integer("axis", -2), cache.size());
  require(timeAxis > 0, "the sequence axis cannot be the batch's");
  for (int axis = 0; axis < cache.size(); ++axis) {
    if (axis != timeAxis) {
      unify(cache[axis], update[axis], "the sizes of the cache and of the update");
    } else if (cache[axis].known() && update[axis].known()) {
      require(update[axis].value() <= cache[axis].value(), "the update is longer than the cache");
    }
  }
  if (context.hasInput(2)) {
    unify(cache[0], context.shape(2, 1)[0], "the numbers of sequences and of write indices");
  }
  context.setShape(0, cache);
}

}  // namespace

bool isCircularCache(const Attributes& attributes) {
  return attributes.choice("mode", {"linear", "circular"}) == 1;
}

ScatterReduction scatterReductionOf(const Attributes& attributes) {
  return static_cast<ScatterReduction>(
      attributes.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

void defineIndexing(OperatorRegistry& registry) {
  registry.add("Gather", {.inputs = {2},
                          .attributes = {attr::integer("axis")},
                          .types = indexedTypes,
                          .shapes = gatherShapes,
                          .checksIndices = true});
  registry.add("GatherElements", {.inputs = {2},
                                  .attributes = {attr::integer("axis")},
                                  .types = indexedTypes,
                                  .shapes = gatherElementsShapes,
                                  .checksIndices = true});
  registry.add("GatherND", {.inputs = {2},
                            .attributes = {attr::integer("batch_dims")},
                            .types = indexedTypes,
                            .shapes = gatherNdShapes,
                            .checksIndices = true});
  registry.add("ScatterElements", {.inputs = {3},
                                   .attributes = {attr::integer("axis"), attr::text("reduction")},
                                   .types = scatterTypes,
                                   .shapes = scatterElementsShapes,
                                   .checksIndices = true});
  registry.add("ScatterND", {.inputs = {3},
                             .attributes = {attr::text("reduction")},
                             .types = scatterTypes,
                             .shapes = scatterNdShapes,
                             .checksIndices = true});
  registry.add("ReverseSequence",
               {.inputs = {2},
                .attributes = {attr::integer("batch_axis"), attr::integer("time_axis")},
                .types = indexedTypes,
                .shapes = reverseSequenceShapes,
                .checksIndices = true});
  registry.add("TensorScatter", {.inputs = {2, 3},
                                 .attributes = {attr::integer("axis"), attr::text("mode")},
                                 .types = tensorScatterTypes,
                                 .shapes = tensorScatterShapes});
}

}  // namespace linnet
