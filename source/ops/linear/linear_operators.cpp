#include "ops/operator_registry.h"

namespace linnet {

void defineLinearOperators(OperatorRegistry& /*registry*/) {}

}  // namespace linnet
