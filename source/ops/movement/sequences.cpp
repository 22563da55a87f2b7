// The operators that treat each sequence of a batch by a length or position of its own.
#include "ops/movement/sequences.h"

#include "ops/operator_registry.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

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

void defineSequenceMoves(OperatorRegistry& registry) {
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
