#include "ops/operator_registry.h"

namespace linnet {

void defineMovementOperators(OperatorRegistry& /*registry*/) {}

}  // namespace linnet
