#include "ops/rule_checks.h"

namespace linnet {
namespace {

void rotaryTypes(ShapeContext& context) {
  requireFloatInputs(context, {1, 2});
  if (context.hasInput(3)) {
    context.requireType(3, {kInt64});
  }
}

void rotaryShapes(ShapeContext& context) {
  const SymbolicShape& shape = context.shape(0);
  require(shape.size() == 3 || shape.size() == 4, "the input has ", shape.size(),
          " dimensions; expected 3 or 4");
  const Dim headSize =
      shape.size() == 4
          ? shape[3]
          : divideEvenly(shape[2], positiveAttribute(context.attributes(), "num_heads"),
                         "the hidden size");
  const int64_t chosen = context.attributes().integer("rotary_embedding_dim", 0);
  require(chosen >= 0 && (!headSize.known() || chosen <= headSize.value()),
          "rotary_embedding_dim is ", chosen, "; the heads have size ", headSize);
  const Dim pairs = divideEvenly(chosen == 0 ? headSize : chosen, 2, "the rotated size");

  // Without positions, the caches have a row for each token. Either may be shared by the batch.
  const bool hasPositions = context.hasInput(3);
  const SymbolicShape& perToken = hasPositions ? context.shape(3, 2) : context.shape(1, 3);
  unify(perToken[1], shape[shape.size() - 2], "the sequence lengths");
  if (provablyDiffer(perToken[0], 1)) {
    unify(perToken[0], shape[0], "the batch sizes");
  }
  SymbolicShape cache = context.shape(1, hasPositions ? 2 : 3);
  cache.back() = pairs;
  requireShape(context, 1, cache, "cos_cache");
  requireShape(context, 2, cache, "sin_cache");
  context.setShape(0, shape);
}

}  // namespace

void defineRotaryEmbedding(OperatorRegistry& registry) {
  registry.add("RotaryEmbedding",
               {.inputs = {3, 4},
                .attributes = {attr::flag("interleaved"), attr::integer("num_heads"),
                               attr::integer("rotary_embedding_dim")},
                .types = rotaryTypes,
                .shapes = rotaryShapes});
}

}  // namespace linnet
