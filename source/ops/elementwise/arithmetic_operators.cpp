#include "ops/operator_registry.h"

namespace linnet {

void defineBinaryOperators(OperatorRegistry& registry);
void defineCasts(OperatorRegistry& registry);
void defineChannelNorms(OperatorRegistry& registry);
void defineLogicOperators(OperatorRegistry& registry);
void defineLosses(OperatorRegistry& registry);
void defineOperatorsAlongAxis(OperatorRegistry& registry);
void defineReductions(OperatorRegistry& registry);
void defineRowNorms(OperatorRegistry& registry);
void defineUnaryOperators(OperatorRegistry& registry);

void defineArithmeticOperators(OperatorRegistry& registry) {
  defineBinaryOperators(registry);
  defineCasts(registry);
  defineChannelNorms(registry);
  defineLogicOperators(registry);
  defineLosses(registry);
  defineOperatorsAlongAxis(registry);
  defineReductions(registry);
  defineRowNorms(registry);
  defineUnaryOperators(registry);
}

}  // namespace linnet
