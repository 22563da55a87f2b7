#include "ops/operator_registry.h"

namespace linnet {

void defineArithmeticOperators(OperatorRegistry& /*registry*/) {}

}  // namespace linnet
