#include "ops/operator_registry.h"

namespace linnet {

void defineConcatAndSplit(OperatorRegistry& registry);
void defineIndexing(OperatorRegistry& registry);
void definePads(OperatorRegistry& registry);
void defineRange(OperatorRegistry& registry);
void defineRepeats(OperatorRegistry& registry);
void defineReshapes(OperatorRegistry& registry);
void defineShapeQueries(OperatorRegistry& registry);
void defineSlice(OperatorRegistry& registry);
void defineTransposes(OperatorRegistry& registry);

void defineMovementOperators(OperatorRegistry& registry) {
  defineConcatAndSplit(registry);
  defineIndexing(registry);
  definePads(registry);
  defineRange(registry);
  defineRepeats(registry);
  defineReshapes(registry);
  defineShapeQueries(registry);
  defineSlice(registry);
  defineTransposes(registry);
}

}  // namespace linnet
