#include "ops/operator_registry.h"

namespace linnet {

// Each family lists its operators in its own folder.
void defineArithmeticOperators(OperatorRegistry& registry);
void defineControlOperators(OperatorRegistry& registry);
void defineLinearOperators(OperatorRegistry& registry);
void defineMovementOperators(OperatorRegistry& registry);
void defineNeuralOperators(OperatorRegistry& registry);
void defineQuantizedOperators(OperatorRegistry& registry);

const OperatorRegistry& builtinOperators() {
  static const OperatorRegistry registry = [] {
    OperatorRegistry operators;
    defineArithmeticOperators(operators);
    defineControlOperators(operators);
    defineLinearOperators(operators);
    defineMovementOperators(operators);
    defineNeuralOperators(operators);
    defineQuantizedOperators(operators);
    return operators;
  }();
  return registry;
}

}  // namespace linnet
