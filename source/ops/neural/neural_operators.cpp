#include "ops/operator_registry.h"

namespace linnet {

void defineNeuralOperators(OperatorRegistry& /*registry*/) {}

}  // namespace linnet
