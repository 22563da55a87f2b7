#include "ops/operator_registry.h"

namespace linnet {

void defineColumnToImage(OperatorRegistry& registry);
void defineConcatAndSplit(OperatorRegistry& registry);
void defineFilters(OperatorRegistry& registry);
void defineIndexing(OperatorRegistry& registry);
void defineMasks(OperatorRegistry& registry);
void defineOrderings(OperatorRegistry& registry);
void definePads(OperatorRegistry& registry);
void defineRandomOperators(OperatorRegistry& registry);
void defineRange(OperatorRegistry& registry);
void defineRepeats(OperatorRegistry& registry);
void defineReshapes(OperatorRegistry& registry);
void defineSequenceMoves(OperatorRegistry& registry);
void defineShapeQueries(OperatorRegistry& registry);
void defineSlice(OperatorRegistry& registry);
void defineTransposes(OperatorRegistry& registry);

void defineMovementOperators(OperatorRegistry& registry) {
  defineColumnToImage(registry);
  defineConcatAndSplit(registry);
  defineFilters(registry);
  defineIndexing(registry);
  defineMasks(registry);
  defineOrderings(registry);
  definePads(registry);
  defineRandomOperators(registry);
  defineRange(registry);
  defineRepeats(registry);
  defineReshapes(registry);
  defineSequenceMoves(registry);
  defineShapeQueries(registry);
  defineSlice(registry);
  defineTransposes(registry);
}

}  // namespace linnet
